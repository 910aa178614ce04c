"""Captions for pictures, with a toy backbone and pictures of plain colours."""

import io
import json
import re
import shutil
import sys
import tarfile

import numpy as np
import pytest
import torch
import toy_vision

import seqsmith
from seqsmith.blocks import Layout, Memory, MemoryShape
from seqsmith.cli.app import run
from seqsmith.cli.predict import batches_of
from seqsmith.core.errors import InputError
from seqsmith.data.dataset import spaced_sample
from seqsmith.data.options import ReadOptions
from seqsmith.decoders import ConvCapDecoder
from seqsmith.networks.backbone import Backbone
from seqsmith.tasks.captioning.task import CAPTION

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 40), "blue": (30, 40, 220), "white": (240, 240, 240)}
SMALL = {"backbone.size": 32, "model.width": 32, "model.dropout": 0.0, "training.batch_tokens": 120}


def picture(colour, seed):
    jitter = np.random.default_rng(seed).integers(-12, 12, (32, 32, 3))
    return (np.array(COLOURS[colour]) + jitter).astype(np.uint8)


@pytest.fixture(scope="module")
def album(tmp_path_factory):
    """A folder with pictures/, captions.txt and backbone/."""
    folder = tmp_path_factory.mktemp("album")
    (folder / "pictures").mkdir()
    lines = []
    for number, colour in enumerate(list(COLOURS) * 10):
        (folder / "pictures" / f"{colour}{number}.png").write_bytes(
            toy_vision.encoded(picture(colour, number))
        )
        lines += [f"{colour}{number}.png#{at}\tthis is a {colour} wall\n" for at in range(2)]
    (folder / "captions.txt").write_text("".join(lines))
    toy_vision.save_backbone(folder / "backbone")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEQSMITH_CACHE", str(folder / "cache"))
        yield folder


def train(album, out, settings=(), **options):
    data = (album / "captions.txt", album / "pictures")
    settings = SMALL | {"backbone.name": str(album / "backbone")} | dict(settings)
    return seqsmith.train("caption", data, out=out, settings=settings, **({"steps": 60} | options))


@pytest.fixture(scope="module")
def captioner(album):
    return train(album, album / "model")


def new_pictures():
    return [picture(colour, 1000) for colour in COLOURS]


CAPTIONS = [f"this is a {colour} wall" for colour in COLOURS]


@pytest.mark.parametrize(
    "arch, settings", [("lstm", {}), ("convcap", {}), ("convcap", {"decoder.attention": "additive"})]
)
def test_each_captioner_learns_to_look(album, arch, settings):
    assert train(album, None, settings, arch=arch).predict(new_pictures()) == CAPTIONS


def test_a_moved_folder_needs_neither_the_backbone_nor_the_cache(album, tmp_path, monkeypatch):
    shutil.copytree(album / "backbone", tmp_path / "backbone")
    train(album, tmp_path / "model", {"backbone.name": str(tmp_path / "backbone")})
    shutil.rmtree(tmp_path / "backbone")
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "empty"))
    assert seqsmith.load((tmp_path / "model").rename(tmp_path / "moved")).predict(new_pictures()) == CAPTIONS


def test_a_second_run_does_no_backbone_work(album, captioner, monkeypatch):
    monkeypatch.setattr(Backbone, "forward", lambda *_: pytest.fail("the backbone ran"))
    scores = train(album, None, arch="gru", steps=2).evaluate((album / "captions.txt", album / "pictures"))
    assert scores["examples"] == 40


def test_a_picture_can_be_a_path_bytes_an_image_or_an_array(album, captioner):
    from PIL import Image

    path = album / "pictures" / "green1.png"
    forms = [path, str(path), path.read_bytes(), Image.open(path), np.asarray(Image.open(path))]
    assert captioner.predict(forms) == [CAPTIONS[1]] * 5
    assert [captioner.predict(form) for form in forms[1:4]] == [CAPTIONS[1]] * 3


def test_one_array_is_one_picture_and_a_stack_is_several(captioner):
    red = picture("red", 1000)
    for form in (red, (torch.tensor(red) / 255).bfloat16().requires_grad_()):
        assert captioner.predict(form) == CAPTIONS[0]
    assert captioner.predict(np.stack(new_pictures())) == CAPTIONS


def test_typed_paths_are_captioned(album, captioner, monkeypatch, capsys):
    terminal = io.TextIOWrapper(io.BytesIO(f"{album / 'pictures' / 'red0.png'} \n".encode() + b"no.png\n"))
    monkeypatch.setattr(terminal, "isatty", lambda: True)
    monkeypatch.setattr(sys, "stdin", terminal)
    assert run(["predict", str(captioner.folder)]) == 2
    assert capsys.readouterr().out == f"{CAPTIONS[0]}\n\n"


def test_piped_paths_are_taken_as_they_come(captioner, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a.png\n")))
    names = ("follows_lines", "encoding", "source_column", "seed", "format", "glossary", "ban")
    assert list(batches_of(captioner, [], dict.fromkeys(names))) == [["a.png"]]


def test_several_paths_take_a_prefix_each_and_only_a_folder_adds_names(album, captioner, tmp_path, command):
    red, prefixes = tmp_path / "one" / "red.png", tmp_path / "prefixes"
    red.parent.mkdir()
    shutil.copy(album / "pictures" / "red0.png", red)
    prefixes.write_text("this is a blue \n\n")
    out = command("predict", captioner.folder, red, red.parent, "--prefix-file", prefixes)[1]
    assert out == f"{CAPTIONS[2]}\n{red}\t{CAPTIONS[0]}\n"


def test_the_stored_length_limit_gives_way_to_min_length(captioner):
    least = captioner.settings["search"]["max_length"] + 1
    assert len(captioner.predict(new_pictures()[:1], min_length=least, beam=1)[0].split()) >= least


def test_captioners_with_other_tokens_are_combined_on_whole_captions(album, captioner):
    other = train(album, None, {"target.tokens": "character"}, steps=1)
    both, example = seqsmith.ensemble([captioner, other], [99, 1]), [(picture("red", 5), CAPTIONS[0])]
    assert both.predict(new_pictures()) == CAPTIONS
    first, second, mean = (model.score(example)[0]["log_probability"] for model in (captioner, other, both))
    assert mean == pytest.approx(0.99 * first + 0.01 * second)


def test_validation_needs_a_picture_that_can_be_read(album):
    pairs = list(zip(new_pictures(), CAPTIONS, strict=True))
    settings = SMALL | {"backbone.name": str(album / "backbone")}
    with pytest.raises(seqsmith.InputError, match="no picture to validate on can be read"):
        seqsmith.train("caption", pairs, [(b"nothing", "a wall")], steps=1, settings=settings)


def test_pictures_in_memory_are_not_cached(captioner, tmp_path, monkeypatch):
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path))
    assert captioner.predict(new_pictures()) == CAPTIONS and not list(tmp_path.iterdir())


def test_a_large_validation_set_is_sampled_evenly(album):
    captioned = CAPTION.read((album / "captions.txt", album / "pictures"), ReadOptions())
    assert spaced_sample(captioned, 3, "pictures") == captioned.select([0, 13, 26])
    assert spaced_sample(captioned, 40, "pictures") is captioned


def test_scores_are_those_of_coco(album, captioner):
    scores = captioner.evaluate((album / "captions.txt", album / "pictures"))
    assert [scores[name] for name in ("bleu_1", "bleu_4", "rouge_l")] == pytest.approx([100] * 3)
    assert scores["cider"] == pytest.approx(1000)


def test_unspaced_captions_are_scored_and_no_absolute_path_is_kept(album, tmp_path):
    names = dict(zip(COLOURS, "红绿蓝白", strict=True))
    text = re.sub(
        r"this is a (\w+) wall",
        lambda match: f"这是一面{names[match[1]]}色的墙",
        (album / "captions.txt").read_text(),
    )
    (tmp_path / "captions.txt").write_text(text, "utf-8")
    data, out = (tmp_path / "captions.txt", album / "pictures"), tmp_path / "out"
    settings = SMALL | {"backbone.name": str(album / "backbone")}
    model = seqsmith.train("caption", data, data, out=out / "model", steps=60, settings=settings)
    assert json.loads((out / "model" / "model.json").read_text())["validation"]["cider"] == pytest.approx(
        1000
    )
    scores = model.evaluate(data)
    assert scores["bleu_4"] == pytest.approx(100) and "tok:grapheme" in scores["signatures"]["cider"]
    (tmp_path / "other.txt").write_text("这是一面红色的墙\n" * 40, "utf-8")
    seqsmith.compare(
        "caption", test=data, models=[model], predictions=[tmp_path / "other.txt"], out=out / "report"
    )
    stored = {path.name: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    assert b"tok:grapheme" in stored["comparison.json"] and b"green1.png" in stored["comparison.json"]
    assert [name for name, content in stored.items() if album.parent.name.encode() in content] == []


def test_compared_results_are_matched_by_picture_and_not_by_its_captions(album, tmp_path):
    images = [{"id": 7, "file_name": "red0.png"}, {"id": 3, "file_name": "red4.png"}]
    annotations = [{"image_id": one["id"], "caption": "a red wall"} for one in images]
    (data := tmp_path / "test.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    (results := tmp_path / "results.json").write_text(
        json.dumps([{"image_id": 3.0, "caption": "three"}, {"image_id": 7, "caption": "seven"}])
    )

    def read_outputs(given, test=data):
        return CAPTION.read_outputs(
            given, CAPTION.read((test, album / "pictures"), ReadOptions()), ReadOptions()
        )

    assert read_outputs(results) == ["seven", "three"]
    assert read_outputs(["C:\\new\\red4.png\tthree", "new/red0.png\tseven"]) == ["seven", "three"]
    with pytest.raises(InputError, match="same file name"):
        read_outputs(["red0.png\tseven", "red4.png\tthree", "other/red4.png\tfour"])
    with pytest.raises(InputError, match="need COCO annotations"):
        read_outputs(results, album / "captions.txt")


def test_a_true_caption_is_likelier_than_a_false_one(captioner):
    true, false = captioner.score([(picture("red", 5), text) for text in CAPTIONS[:2]])
    assert true["log_probability"] > false["log_probability"] + 1


def test_the_search_takes_its_usual_options(captioner):
    (several,) = captioner.predict(new_pictures()[:1], nbest=3, ban="red")
    assert len(set(several)) == 3 and not any("red" in text.split() for text in several)
    assert captioner.predict(new_pictures(), batch_size=1, beam=1) == CAPTIONS


def test_a_bad_picture_is_named_and_loses_no_other(album, captioner, tmp_path, command):
    good = album / "pictures" / "blue2.png"
    (tmp_path / "cut.png").write_bytes(good.read_bytes()[:200])
    status, out, err = command(
        "predict", captioner.folder, good, tmp_path / "cut.png", tmp_path / "no.png", good
    )
    assert (status, out) == (2, f"{CAPTIONS[2]}\n\n\n{CAPTIONS[2]}\n")
    assert "cut.png" in err and "no.png" in err and "2 of 4 inputs" in err


def test_paths_come_on_standard_input_and_collections_name_their_pictures(
    album, captioner, tmp_path, command
):
    red, green = album / "pictures" / "red0.png", album / "pictures" / "green1.png"
    status, out, _ = command("predict", captioner.folder, stdin=f"{red}\n\n{green}\n".encode())
    assert (status, out) == (0, f"{CAPTIONS[0]}\n\n{CAPTIONS[1]}\n")
    with tarfile.open(tmp_path / "some.tar", "w") as archive:
        archive.add(green, "a/b\tc.png")
    assert (
        command("predict", captioner.folder, tmp_path / "some.tar")[1]
        == f"{tmp_path}/some.tar/a/b c.png\t{CAPTIONS[1]}\n"
    )
    record = json.loads(command("predict", captioner.folder, red, "--json")[1])
    assert (record["input"], record["output"]) == (str(red), CAPTIONS[0])


def test_training_leaves_out_a_few_bad_pictures_but_a_score_needs_all(album, tmp_path, caplog):
    shutil.copytree(album, tmp_path / "copy", ignore=shutil.ignore_patterns("cache", "model"))
    (tmp_path / "copy" / "pictures" / "red0.png").write_bytes(b"nothing")
    model = train(tmp_path / "copy", None, steps=2)
    assert "red0.png" in caplog.text and "left out" in caplog.text
    with pytest.raises(InputError, match=r"1 of the 40 pictures cannot be read.*red0\.png"):
        model.evaluate((album / "captions.txt", tmp_path / "copy" / "pictures"))
    for path in (tmp_path / "copy" / "pictures").glob("blue*"):
        path.write_bytes(b"nothing")
    with pytest.raises(InputError, match=r"a picture cannot be read, so \d+ of \d+ examples would be lost"):
        train(tmp_path / "copy", None, steps=2)


def test_training_stops_if_many_captions_would_be_cut(album):
    with pytest.raises(InputError, match=r"more than 3 tokens.*Raise model\.max_length"):
        train(album, None, {"model.max_length": 3})


def test_a_file_of_all_splits_trains_on_one_and_scores_another(album, tmp_path, caplog):
    names = sorted(path.name for path in (album / "pictures").iterdir())
    splits = ["mine"] * 20 + ["dev"] * 12 + ["test"] * 8
    rows = [f"{name},a wall,{split}" for name, split in zip(names, splits, strict=True)]
    (tmp_path / "all.csv").write_text("\n".join(["image,caption,split", *rows]))
    data = (tmp_path / "all.csv", album / "pictures")
    settings = SMALL | {"backbone.name": str(album / "backbone"), "data.part": "mine"}
    with caplog.at_level("INFO", "seqsmith"):
        model = seqsmith.train("caption", data, data, steps=1, settings=settings)
    assert "20 pictures with 20 captions to train on, 12 to validate" in caplog.text
    assert [model.evaluate(data, part=part)["examples"] for part in (None, "dev")] == [8, 12]


@pytest.mark.parametrize("after, changes", [(0.5, True), (1000, False)])
def test_the_backbone_is_tuned_only_after_its_warm_up(album, captioner, tmp_path, after, changes):
    tuned = train(
        album, tmp_path / "tuned", {"backbone.tune_after": after, "training.validate_every": 99}, steps=40
    )
    loaded = seqsmith.load(tmp_path / "tuned")
    assert (loaded._predictor.backbone.digest() != captioner._predictor.backbone.digest()) == changes
    assert loaded.predict(new_pictures()) == tuned.predict(new_pictures()) == CAPTIONS


def test_fine_tuning_keeps_what_was_learned_and_ensembles_agree(album, captioner):
    data = (album / "captions.txt", album / "pictures")
    tuned = seqsmith.train("caption", data, init=captioner.folder, steps=1)
    assert seqsmith.ensemble([captioner, tuned]).predict(new_pictures()) == CAPTIONS


def test_a_decoder_that_cannot_look_is_refused_before_any_data_is_read():
    with pytest.raises(seqsmith.InputError, match="by attention"):
        seqsmith.train("caption", "absent.txt", arch="sutskever")


def convcap_inputs():
    torch.manual_seed(0)
    decoder = ConvCapDecoder(ConvCapDecoder.Settings(width=8, layers=3, dropout=0), MemoryShape(8))
    return decoder, torch.randn(20, 8, requires_grad=True), torch.randn(10, 8)


def test_convcap_sees_thirteen_words():
    decoder, words, grid = convcap_inputs()
    decoder(words, Layout([20]), Memory(grid, Layout([10])))[-1].sum().backward()
    assert int((words.grad.abs().sum(1) > 0).sum()) == decoder.receptive_field == 13


def test_convcap_ignores_the_order_of_the_cells():
    decoder, words, grid = convcap_inputs()
    shuffled = torch.cat([grid[:1], grid[1:][torch.randperm(9)]])
    first, second = (decoder(words, Layout([20]), Memory(cells, Layout([10]))) for cells in (grid, shuffled))
    torch.testing.assert_close(first, second)
