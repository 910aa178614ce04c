"""Caption files, joined with their pictures."""

import json

import pandas
import pytest
from toy_vision import encoded, noise

from seqsmith.core.errors import InputError
from seqsmith.data.captions import CAPTIONS as TEST_CAPTIONS
from seqsmith.data.captions import Captions
from seqsmith.data.media import names as picture_names
from seqsmith.data.media.names import match_names
from seqsmith.data.media.pictures import Picture
from seqsmith.data.options import ReadOptions
from seqsmith.data.reader import read
from seqsmith.data.subsets import TRAINING, VALIDATION
from seqsmith.tasks.captioning.task import CAPTION

CAPTIONS = {"dog.jpg": ["A dog runs, fast .", "null"], "café.png": ["Two cups #1"]}
PAIRS = [(name, text) for name, texts in CAPTIONS.items() for text in texts]
FLICKR = "dog.jpg#0\tA dog runs, fast .\ncafé.png#0 Two cups #1\n\ndog.jpg#1\tnull\n"
COCO = {
    "images": [{"id": number, "file_name": name} for number, name in enumerate(CAPTIONS)],
    "annotations": [{"image_id": list(CAPTIONS).index(name), "caption": text} for name, text in PAIRS],
}
KARPATHY = {
    "images": [
        {"filename": name, "sentences": [{"raw": text} for text in texts]} for name, texts in CAPTIONS.items()
    ]
}
FILES = {
    "flickr.txt": FLICKR,
    "tabs.token": "".join(f"{name}#0\t{text}\n" for name, text in PAIRS),
    "coco.json": json.dumps(COCO),
    "karpathy.json": json.dumps(KARPATHY, indent=1),
    "by_name.json": json.dumps(CAPTIONS),
    "metadata.jsonl": "\n".join(json.dumps({"file_name": name, "text": text}) for name, text in PAIRS),
    "kaggle.txt": "image,caption\n" + "".join(f'{name},"{text}"\n' for name, text in PAIRS),
    "excel.csv": "\ufeffMy pictures\r\nCaption;File\r\n"
    + "".join(f"{text};{name}\r\n" for name, text in PAIRS),
    "flickr30k.csv": "image_name| comment_number| comment\n" + "".join(f"{n}| 0| {t}\n" for n, t in PAIRS),
    "wide.csv": 'id,image,caption_1,caption_2\n1,dog,"A dog runs, fast .",null\n2,café,Two cups #1,\n',
    "pandas.csv": pandas.DataFrame(CAPTIONS.items(), columns=["image", "captions"]).to_csv(),
    "hub.tsv": "raw\tfilename\n" + "".join(f"{json.dumps(CAPTIONS[name])}\t{name}\n" for name in CAPTIONS),
    "bare.tsv": "".join(f"C:\\photos\\{name.upper()}\t{text}\n" for name, text in PAIRS),
}


def read_captioned(data, options=None):
    return read(data, TEST_CAPTIONS, options or ReadOptions())


@pytest.fixture
def saved(tmp_path):
    """Saves a caption file beside the folder `photos`, and gives both paths."""

    def save(text, name="captions.txt", pictures=("dog.jpg", "cafe\u0301.png")):
        for number, picture in enumerate(pictures):
            path = tmp_path / "photos" / picture
            path.parent.mkdir(exist_ok=True, parents=True)
            path.write_bytes(encoded(noise(number)))
        (tmp_path / name).write_bytes(text.encode())
        return [tmp_path / name, tmp_path / "photos"]

    return save


def contents(data):
    return [picture.read() for picture in data["picture"]]


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_examples(name, saved):
    data = read_captioned(saved(FILES[name], name))
    assert data["captions"] == list(CAPTIONS.values())
    assert contents(data) == [encoded(noise(0)), encoded(noise(1))]
    assert (
        CAPTION.digest(data)
        == CAPTION.digest(read_captioned(saved(FLICKR)))
        != CAPTION.digest(data.select([1, 0]))
    )


def test_without_a_place_names_are_paths_from_the_caption_file(saved):
    file, _ = saved("photos/dog.jpg\tA dog\nphotos\\dog.jpg\tThe dog\n")
    assert read_captioned(file)["captions"] == [["A dog", "The dog"]]


def test_missing_pictures_and_empty_captions_are_counted(saved, caplog):
    data = read_captioned(
        saved("cat.jpg#0\tA cat\ncat.jpg#1\tCat\ndog.jpg#0\t\ndog.jpg#1\tA dog\nox.jpg#0\tOx\n"),
        ReadOptions(part="found"),
    )
    assert (data["captions"], data.lines) == ([["A dog"]], [4])
    assert "left out 2 of the 3 pictures, which were not found (first 'cat.jpg', line 1)" in caplog.text
    assert "left out empty captions (line 3)" in caplog.text


def test_a_name_never_means_another_picture(saved):
    pictures = ("a/1.jpg", "b/1.jpg", "b/2.jpg")
    data = read_captioned(saved("b/1.jpg\tB\na/1.jpg\tA\na/2.jpg\tAbsent\n", pictures=pictures))
    assert ([one.name for one in data["picture"]], data["captions"]) == (
        ["b/1.jpg", "a/1.jpg"],
        [["B"], ["A"]],
    )
    with pytest.raises(InputError, match=r"'1\.jpg' could be .*a/1\.jpg or .*b/1\.jpg"):
        read_captioned(saved("1.jpg\tOne\n", pictures=pictures))
    with pytest.raises(InputError, match=r"both 'x/2\.jpg' and 'y/2\.jpg' could mean"):
        read_captioned(saved("x/2.jpg\tX\ny/2.jpg\tY\n", pictures=pictures))


@pytest.mark.parametrize("folder", ["", "/another/machine/"])
def test_a_common_file_name_takes_no_work_for_each_pair(folder, monkeypatch):
    pictures = [Picture(f"{number}/a.jpg", f"photos/{number}/a.jpg", bytes) for number in range(100)]
    split, calls = picture_names._parts, []
    monkeypatch.setattr(picture_names, "_parts", lambda path: calls.append(path) or split(path))
    assert list(match_names([folder + one.name for one in pictures], pictures, "").values()) == pictures
    assert len(calls) <= 3 * len(pictures)


def test_brackets_are_lists_only_in_every_cell_and_outside_json(saved):
    def captions(text, name):
        return read_captioned(saved(text, name))["captions"]

    assert captions("dog.jpg\t['A dog' \"It's \\xe9\"]\n", "numpy.tsv") == [["A dog", "It's é"]]
    assert captions("dog.jpg\t['A dog']\ndog.jpg\t[blurred]\n", "a.tsv") == [["['A dog']", "[blurred]"]]
    assert captions(json.dumps({"image": "dog.jpg", "text": "['dog']"}), "a.jsonl") == [["['dog']"]]


def test_the_splits_of_one_file_are_never_read_as_one(saved):
    def names(data, schema=TEST_CAPTIONS, part=None):
        return [picture.name[:3] for picture in read(data, schema, ReadOptions(part=part))["picture"]]

    images = [
        one | {"split": split} for one, split in zip(KARPATHY["images"], ("restval", "test"), strict=True)
    ]
    assert names(saved(json.dumps({"images": images}), "a.json", pictures=["dog.jpg"])) == ["dog"]
    table = "image,caption,split\ndog.jpg,A dog,train\ncafé.png,Cups,test\n"
    for data in (saved(json.dumps({"images": images}), "a.json"), saved(table, "a.csv")):
        assert names(data) == ["caf"]
        assert names(data, Captions(TRAINING)) == names(data, part="train") == ["dog"]
        with pytest.raises(InputError, match="subsets train, test"):
            names(data, Captions(VALIDATION))


def test_a_split_column_is_never_taken_for_captions(saved):
    with pytest.raises(InputError, match="no column of captions"):
        read_captioned(saved("image,split\ndog.jpg,train\n", "a.csv"))


def test_losing_over_a_tenth_of_the_pictures_stops(saved):
    rows = "photos/dog.jpg\tA dog\nphotos/cat.jpg\tA cat\nphotos/ox.jpg\tAn ox\n"
    file, photos = saved(rows, pictures=["dog.jpg", "cat (1).jpg", "ox (1).jpg"])
    for data in (file, (file, photos)):
        with pytest.raises(InputError, match=r"'photos/cat\.jpg' is not found, so 2 of 3"):
            read_captioned(data)
    with pytest.raises(InputError, match="captions are empty, so 2 of 3"):
        read_captioned(
            saved(
                "image,caption\ndog.jpg,A dog\ncat (1).jpg,\nox (1).jpg,\n",
                "a.csv",
                pictures=["dog.jpg", "cat (1).jpg", "ox (1).jpg"],
            )
        )


def test_a_half_copied_folder_is_no_choice_of_a_split(tmp_path):
    def put(folder, numbers):
        (tmp_path / folder).mkdir(exist_ok=True)
        for number in numbers:
            (tmp_path / folder / f"{number}.jpg").write_bytes(b"")

    (file := tmp_path / "a.tsv").write_text("".join(f"{number}.jpg\tA dog\n" for number in range(12)))
    put("train", range(4))
    put("originals", range(12))
    put("val", range(8, 12))
    for places in ([tmp_path / "train"], sorted(tmp_path.glob("train/*"))):
        with pytest.raises(InputError, match=r"'4\.jpg' is not found, so 4 of 8 .* --part found"):
            read_captioned([file, *places])
    assert len(read_captioned([file, tmp_path / "train"], ReadOptions(part="found"))) == 4

    rows = "".join(f"{number}.jpg,A dog,{'test' if number < 8 else 'train'}\n" for number in range(12))
    (split := tmp_path / "a.csv").write_text(f"image,caption,split\n{rows}")
    with pytest.raises(InputError, match="so 4 of 8"):
        read_captioned([split, tmp_path / "train"])
    assert len(read_captioned([split, tmp_path / "val"])) == 4

    put("train", range(8))
    assert [len(read_captioned([file, tmp_path / folder])) for folder in ("train", "val")] == [8, 4]


def test_unclear_columns_are_chosen_by_flag(saved):
    paths = saved("image,english,german\ndog.jpg,A dog,Ein Hund\n", "two.csv")
    with pytest.raises(InputError, match=r"english.*german.*--target-column"):
        read_captioned(paths)
    assert read_captioned(paths, ReadOptions(target_column="german"))["captions"] == [["Ein Hund"]]


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        (FLICKR + "A stray line\n", "a.txt", "line 5: 'A stray line' is not like the other lines"),
        ("cat.jpg#0\tA cat\n", "a.txt", "none of its pictures, such as 'cat.jpg', is in"),
        ("dog.jpg#0\t\n", "a.txt", "are empty"),
        ("dog.jpg\ncafé.png\n", "a.txt", "needs a picture's name and a caption"),
        ("", "a.txt", r"a\.txt: "),
        (json.dumps(COCO)[:-30], "a.json", "not valid JSON"),
        (
            json.dumps(COCO | {"annotations": [{"image_id": 0}]}),
            "a.json",
            "annotation 1: 'caption' is missing",
        ),
        (json.dumps(COCO | {"annotations": [{"image_id": 9}]}), "a.json", "image_id 9 is not among"),
        (json.dumps(COCO).replace('"id": 1', '"id": 0'), "a.json", "image 2: its id 0 is also that of 'dog"),
        ('{"dog.jpg": "A dog", "dog.jpg": "Lost"}', "a.json", "'dog.jpg' occurs twice"),
    ],
)
def test_bad_caption_files_are_named(text, name, message, saved):
    with pytest.raises(InputError, match=message):
        read_captioned(saved(text, name))


def test_the_caption_file_comes_first(saved):
    with pytest.raises(InputError, match="caption file first"):
        read_captioned(saved(FLICKR)[::-1])


def test_data_in_memory(saved):
    _, folder = saved("")
    array = noise(5)
    rows = [(array, "Noise"), (folder / "dog.jpg", ["A dog", "The dog"]), (array, "Snow")]
    columns = dict(zip(("image", "caption"), zip(*rows, strict=True), strict=True))
    for data in (rows, columns, pandas.DataFrame(columns)):
        assert read_captioned(data)["captions"] == [["Noise", "Snow"], ["A dog", "The dog"]]


def test_flickr8k(public_data, caplog):
    folder = public_data / "flickr8k"
    data = read_captioned([folder / "Flickr8k.token.txt", folder / "images-dev.tar"])
    assert {picture.name for picture in data["picture"]} == {
        *(folder / "Flickr_8k.devImages.txt").read_text().split()
    }
    lines = (folder / "Flickr8k.token.txt").read_text().splitlines()
    written = dict(line.split("\t") for line in lines)
    assert data["captions"] == [
        [written[f"{one.name}#{at}"].strip() for at in range(5)] for one in data["picture"]
    ]
    assert "left out 7,092 of the 8,092 pictures" in caplog.text
