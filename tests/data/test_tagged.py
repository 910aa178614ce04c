import logging
from itertools import chain

import numpy as np
import pandas as pd
import pytest
from readers import read_segmented, read_tagged, read_untagged

import seqsmith
from seqsmith.core.errors import InputError
from seqsmith.data.io import read_text
from seqsmith.data.options import ReadOptions
from seqsmith.data.spans import TagSpelling, detect_scheme, standard_tags
from seqsmith.data.table import written_lists

WORDS = [["#", "Ann", "10\xa0000"], ["#fun", "ends"]]
TAGS = [["O", "B-PER", "O"], ["B-X", "O"]]
CONLL = "-DOCSTART- -X- O\n\n# id = 1\n# S O\nAnn N B-PER\n10\xa0000 C O\n\t\n#fun N B-X\nends V O\n\n"
CONLLU = (
    "# text = Don't go\n1-2\tDon't" + "\t_" * 8 + "\n"
    "1\tDo\tdo\tAUX\tVB\t_\t3\taux\t_\t_\n2\tn't\tnot\tPART\tRB\t_\t3\tadvmod\t_\t_\n"
    "2.1\tgo" + "\t_" * 8 + "\n3\tgo on\tgo\tVERB\tVB\t_\t0\troot\t_\t_\n\n"
)


@pytest.fixture
def file(tmp_path):
    def write(text, name="data.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def by_word(row, between=""):
    return between.join(
        "".join(
            row.format(sentence=sentence, n=n, word=word, tag=tag)
            for n, (word, tag) in enumerate(zip(WORDS[sentence], TAGS[sentence], strict=True), 1)
        )
        for sentence in (0, 1)
    )


def tag_all(path, columns, **settings):
    sentences = read_untagged(path, ReadOptions(**settings), lambda word: False, columns)
    return "".join(sentence.filled(["T"] * len(sentence.words)) + "\n" for sentence in sentences)


def test_every_form_gives_the_same_sentences(file):
    forms = [
        file(CONLL),
        file("word\ttag\r\n#\tO\r\nAnn\tB-PER\r\n10\xa0000\tO\t\r\n\r\n#fun\tB-X\r\nends\tO", "tabs"),
        file("1 # O\n2 Ann B-PER\n3 10\xa0000 O\n\n1 #fun B-X\n2 ends O\n", "numbered"),
        file("#/O Ann/B-PER 10\xa0000/O\n#fun/B-X ends/O\n", "slashes"),
        file(pd.DataFrame({"tokens": WORDS, "tags": TAGS}).to_json(orient="records", lines=True), "json"),
        file("# by us\nid\tword\ttag\n" + by_word("{n}\t{word}\t{tag}\n", "\n"), "named"),
        file("# global.columns = ID FORM NE\n1-2\tx\t_\n" + by_word("{n}\t{word}\t{tag}\n", "\n"), "plus"),
        file("Export\nTag;Word\n" + by_word("{tag};{word}\n", ";\n"), "gaps.csv"),
        file("sentence_id\twords\tlabels\n" + by_word("{sentence}\t{word}\t{tag} \n"), "ids.tsv"),
        file("Sentence #,Word,Tag\n1,#,O\n,Ann,B-PER\n,10\xa0000,O\n2,#fun,B-X\n,ends,O\n", "sparse.csv"),
        file("text\tlabels\n# Ann 10\xa0000\tO B-PER O\n#fun ends\tB-X O\n", "sentences.tsv"),
        file(pd.DataFrame({"tokens": map(np.array, WORDS), "tags": TAGS}).to_csv(), "lists.csv"),
        pd.DataFrame({"sent_id": [7, 7, 7, 8, 8], "word": chain(*WORDS), "tag": chain(*TAGS)}),
        pd.DataFrame({"Labels": TAGS, "words": WORDS}),
        zip(WORDS, TAGS, strict=True),
        [list(zip(*sentence, strict=True)) for sentence in zip(WORDS, TAGS, strict=True)],
    ]
    for data in map(read_tagged, forms):
        assert (data["words"], data["tags"]) == (WORDS, TAGS)
    joined = read_tagged(forms[:2])
    assert (joined.lines, joined.info["columns"]) == ([4, 8, 2, 6], 3)
    assert joined.select([2, 3]).digest() == joined.select([0, 1]).digest() != joined.select([1, 0]).digest()


def test_a_lone_sentence_of_two_words_is_read_by_its_types():
    assert read_tagged([(["a", "b"], ["X", "Y"])])["tags"] == [["X", "Y"]]
    assert read_tagged([[("a", "X"), ("b", "Y")]])["tags"] == [["X", "Y"]]


def test_a_header_lets_the_tag_column_be_named(file):
    path = file("Word POS NER\nAnn N B-X\nran V O\n")
    assert read_tagged(path)["tags"] == [["B-X", "O"]]
    assert read_tagged(path, ReadOptions(column="pos"))["tags"] == [["N", "V"]]
    assert read_tagged(path, ReadOptions(header=False))["words"] == [["Word", "Ann", "ran"]]
    assert read_tagged(file("Wort Art\nAnn N\n", "other"), ReadOptions(header=True))["words"] == [["Ann"]]
    assert tag_all(path, 3, column="pos") == "Word POS NER\nAnn T B-X\nran T O\n"


@pytest.mark.parametrize(
    ("cells", "lists"),
    [
        (["['a', \"n't\"]", "", "[]"], [["a", "n't"], [], []]),
        (["['a' 'b'\n 'c']", "[1 20]"], [["a", "b", "c"], ["1", "20"]]),
        ([r'["\ud83d\ude00", "\\"]', r"['\xa0\'']"], [["😀", "\\"], ["\xa0'"]]),
        (["['a']", "[a]"], None),
        ([r"['\x']"], None),
    ],
)
def test_lists_written_in_cells(cells, lists):
    assert written_lists(cells) == lists


def test_conllu_gives_real_words_and_the_chosen_column(file):
    data = read_tagged(file(CONLLU))
    assert (data["words"], data["tags"]) == ([["Do", "n't", "go on"]], [["AUX", "PART", "VERB"]])
    for column in ("XPOS", 5):
        assert read_tagged(file(CONLLU), ReadOptions(column=column))["tags"] == [["VB", "RB", "VB"]]


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("a O\nb\nc O\n", None, "line 2: 1 column where the file has 2"),
        ("a\tO\nNew York\t\nc\tO\n", None, "line 2: 1 column"),
        ("a O\nNew York O\nc O\n", None, "line 2: 3 columns"),
        ("a\nb\n", None, "no tags"),
        ("1 Ann B-X\n1 ran O\n2 Bo B-X\n", None, "column 1 holds only numbers"),
        ("Ann B-X _\nran O _\nfar O sic\n", None, "mostly '_'.*--column"),
        ("Ann\tN\tlooks odd\nran\tV\tto check\n", None, "phrases.*--column"),
        ("Ann\tB-X\nran\tO\tsic\nfar\tO\n", None, "line 2: .*--column"),
        ("in O O\nBank B-ORG O\nof I-ORG O\nUlm I-ORG B-LOC\n", None, "within them.*--column"),
        ("a;O\nb;O\n", None, "this is CSV"),
        ('"a"\t"O"\n', None, "this is CSV"),
        ('"a"\t"O"\n"b"\t"O"\n"c"\t0\n', None, "this is CSV"),
        ("a_X b_X\nc_X\nd_X e_X f_X\n", None, "word/TAG"),
        ("tag word\nN Ann\n", None, "Put each word's tag after it"),
        ("text,label\nso good,pos\n", None, r"line 2: .*words \(2\) and tags \(1\)"),
        ("B-PER Ann\nO ran\n", None, "Put the words first"),
        ("a O\n", "upos", "as a number"),
        ("a O\n", "3", "column 3 cannot"),
        ("a/X b/X c/X d\n", None, "line 1: 'd' has no tag"),
        ("\n", None, "no sentences"),
        (CONLLU, "feats", "line 3: column feats holds only"),
        (CONLLU.replace("PART", "_"), None, "line 4: .*UPOS"),
        ('{"words": ["a"], "tags": []}', None, r"line 1: .*words \(1\) and tags \(0\)"),
    ],
)
def test_faults_are_named(file, text, column, message):
    with pytest.raises(InputError, match=f"data.txt.*{message}"):
        read_tagged(file(text), ReadOptions(column=column))


@pytest.mark.parametrize(
    ("text", "columns", "column", "expected"),
    [
        (CONLL, 3, None, CONLL.replace("B-PER", "T").replace("B-X", "T").replace(" O", " T")),
        (CONLLU, 3, "3", CONLLU.replace("AUX", "T").replace("PART", "T").replace("VERB", "T")),
        ("a DT\ndog NN\n", 3, None, "a DT T\ndog NN T\n"),
        ("a DT\ndog NN\n", 3, "2", "a T DT\ndog T NN\n"),
        ("a\ndog\n\nit\nran\n", 2, None, "a\tT\ndog\tT\n\nit\tT\nran\tT\n"),
        ("a dog\n\nit ran\n", 2, None, "a/T dog/T\n\nit/T ran/T\n"),
        ("I love NY\n", 3, None, "I/T love/T NY/T\n"),
        ("it ran .\nwe sat .\n", 3, None, "it/T ran/T ./T\nwe/T sat/T ./T\n"),
    ],
)
def test_inputs_come_back_with_their_tags(file, text, columns, column, expected):
    assert tag_all(file(text), columns, column=column) == expected.replace("-X- T", "-X- O")


def test_tables_give_their_words_or_raw_texts_to_tag(file):
    assert tag_all(file('{"tokens": ["a b", "c."], "tags": [1, 2]}', "a.jsonl"), 2) == "a b/T c./T\n"
    assert tag_all(file('id,text\n1,"Go, Ann"\n2,\n', "a.csv"), 2) == "Go/T ,/T Ann/T\n\n"
    assert tag_all(file("sentence_id,word\n1,a\n1,b\n2,c\n", "a.csv"), 2) == "a/T b/T\nc/T\n"


def test_a_doubtful_format_is_announced_and_can_be_chosen(file, caplog):
    with caplog.at_level(logging.INFO, "seqsmith"):
        assert tag_all(file("yes\nno\n"), 2) == "yes/T\nno/T\n"
    assert "data.format=conll" in caplog.text
    assert tag_all(file("yes\nno\n"), 2, format="conll") == "yes\tT\nno\tT\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('"Mr. Li\'s dog didn’t...", (Mr.)', '" Mr. Li \'s dog did n’t ... " , ( Mr. )'),
        ("$1,000.50, -3% in the U.S.", "$ 1,000.50 , -3 % in the U.S."),
        ("(@ann) #fun! http://a.org/b_(c)?d=1.", "( @ann ) #fun ! http://a.org/b_(c)?d=1 ."),
    ],
)
def test_raw_text_is_split_into_words(text, words):
    raw, listed = read_untagged([text, words.split()], ReadOptions(), {"Mr."}.__contains__, None)
    for sentence in (raw, listed):
        assert (
            sentence.words == [sentence.text[start:end] for start, end in sentence.offsets] == words.split()
        )


@pytest.mark.parametrize(
    ("text", "column", "tags"),
    [
        ("Ulm B-LOC O\nsah O O\nOtto B-PER O\nUlm I-PER B-LOC\n", None, "B-LOC O B-PER I-PER"),
        ("Ulm B-LOC O O\nsah O O O\n", None, "B-LOC O"),
        ("Ulm B-LOC O\nsah O O\n", "3", "O O"),
        ("the B-NP O\nUlm I-NP B-LOC\n. O O\n", None, "O B-LOC O"),  # chunks
        ("the B-NP O\ndog I-NP O\n. O O\n", None, "O O O"),
        ("Ulm B-LOC B-city\nsah O O\n", None, "B-city O"),
        ("Ann\tB-X\nran\tO\tto check\nfar\tO\n", "2", "B-X O O"),
    ],
)
def test_the_tags_are_the_last_column_or_the_outer_entities(file, text, column, tags):
    assert read_tagged(file(text), ReadOptions(column=column))["tags"] == [tags.split()]


@pytest.mark.parametrize(
    "spelled",
    [
        "B_PER I_PER O B_L",
        "b-PER i-PER o b-L",
        "PER-B PER-I O L-B",
        "PER_B PER_I - L_B",
        "B.PER I.PER none B.L",
    ],
)
def test_spans_are_found_in_any_spelling(spelled):
    tags, standard = spelled.split(), ["B-PER", "I-PER", "O", "B-L"]
    assert (detect_scheme([tags]), standard_tags([tags])) == ("bio", [standard])
    assert list(map(TagSpelling.of([tags]).written, standard)) == tags
    assert seqsmith.metric("recall", [" ".join(tags[:3] + tags[2:3])], [spelled])["recall"] == 50


@pytest.mark.parametrize("tags", ["N_NN V_VM RD_PUNC", "s m l", "A B", "N-S V-S N-P ADJ", "1 0 2"])
def test_plain_tags_are_not_taken_for_spans(tags):
    assert detect_scheme([tags.split()]) is None


def test_segmented_text(file):
    words = [["我", "喜歡", "貓"], ["好"]]
    files = [
        file("我\u3000喜歡\xa0 貓\n\xa0\n好\n"),
        file("我/r 喜歡/v 貓/n\n好/a\n", "slashes"),
        file("我\u200b喜歡 貓\n好\n", "zero-width"),
        file("我\tS\n喜\tB\n歡\tE\n貓\tS\n\n好\tS\n", "characters"),
        file(pd.DataFrame({"tokens": words}).to_json(orient="records"), "json"),
    ]
    for data in (*files, ["我 喜歡 貓", "好"], words, {"words": words}):
        assert read_segmented(data)["words"] == words
    with pytest.raises(InputError, match="no such file"):
        read_segmented(["absent.txt"])


@pytest.mark.parametrize(
    ("name", "sentences", "words", "scheme"),
    [
        ("ud_english_ewt/en_ewt-ud-dev.conllu.gz", 2001, 25147, None),
        ("ud_chinese_gsd/zh-ud-dev.conllu.gz", 500, 12663, None),
        ("conll2003/eng.testa.gz", 3250, 51362, "iob1"),
        ("wnut17/wnut17train.conll.gz", 3394, 62730, "bio"),
        ("conll2000/test.txt.gz", 2012, 47377, "bio"),
    ],
)
def test_public_data_is_read_and_written_back(public_data, name, sentences, words, scheme):
    path = public_data / name
    data = read_tagged(path)
    assert (len(data), sum(map(len, data["words"])), detect_scheme(data["tags"])) == (
        sentences,
        words,
        scheme,
    )
    inputs = read_untagged(path, ReadOptions(), bool, data.info["columns"])
    written = [sentence.filled(tags) for sentence, tags in zip(inputs, data["tags"], strict=True)]
    assert "\n".join(written).split("\n") == read_text(path).removesuffix("\n").split("\n")
    if "ud_" in name:
        assert read_segmented(path)["words"] == data["words"]
