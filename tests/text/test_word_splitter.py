import gzip
import random
from itertools import accumulate, pairwise

import pytest
from readers import read_tagged
from toy import write_lines
from toy_words import train

from seqsmith.text.word_splitter import WordSplitter


def learned(*sentences):
    """From sentences with bars between their words, and stored on the way."""
    return WordSplitter.from_json(WordSplitter.learn([one.split("|") for one in sentences]).to_json())


@pytest.mark.parametrize(
    ("sentences", "text", "words"),
    [
        (["王|明|住|在|北|京|。"], "李华 住在A1。", "李|华|住|在|A|1|。"),
        (
            ["王明|住在|北京|。", "他|喜欢|上海|。"],
            "他住在上海。王明喜欢Bonn",
            "他|住在|上海|。|王明|喜欢|Bonn",
        ),
        (["ฉัน|กิน|ข้าว", "เขา|ดื่ม|น้ำ"], "เขากินข้าว ฉันดื่มน้ำ", "เขา|กิน|ข้าว|ฉัน|ดื่ม|น้ำ"),
        (["አበበ|ሄደ|።"], "አበበ፡ወደ፡ጎንደር፣ሐረር፡ሄደ።", "አበበ|ወደ|ጎንደር|፣|ሐረር|ሄደ|።"),
        (["አበበ|፡|ሄደ|።"], "ወደ፡ጎንደር፡፡", "ወደ|፡|ጎንደር|፡፡"),
        (["བཀྲ་ཤིས་|ཡིན་", "ང་|ཡིན་|བདེ་ལེགས་"], "ང་བཀྲ་ཤིས་ཡིན་", "ང་|བཀྲ་ཤིས་|ཡིན་"),
        (["བཀྲ་ཤིས|ཡིན", "ང|ཡིན"], "ང་བཀྲ་ཤིས་ཡིན", "ང|བཀྲ་ཤིས|ཡིན"),
        (
            ["voir|l'|Inde|aujourd'hui", "l'|ami|d'|Ana|a|-t-il|vu", "sous-sol|va|-t-il"],
            "L’Italie, jusqu'ici aujourd'hui est-t-il porte-clé",
            "L’|Italie|,|jusqu'|ici|aujourd'hui|est|-t-il|porte-clé",
        ),
        (["voir|l|'|Inde"], "d'Espagne", "d|'|Espagne"),
        (["Ann|'s|dog|do|n't", "it|'s|is|n't"], "'Bo's can't' O'Neil", "'|Bo|'s|ca|n't|'|O'Neil"),
        (["Ankara|'da|kal", "Van|'a|git"], "İzmir'den", "İzmir|'den"),
        (["Ankara'da|kal"], "İzmir'den's", "İzmir'den's"),
        (["well|-|known|e-mail", "ten|-|year|-|old"], "New-York e-mail", "New|-|York|e-mail"),
        (["Mr.|Li|said|no|."], "(Mr. Bo), no. U.S. $1,000.50!", "(|Mr.|Bo|)|,|no|.|U.S.|$|1,000.50|!"),
        (
            ["see|this"],
            "@ann: http://a.org/b_(c)?d=1, a@b.de...",
            "@ann|:|http://a.org/b_(c)?d=1|,|a@b.de|...",
        ),
        (["tôi|thích|bệnh viện"], "Bệnh\xa0viện\tthích\u200btôi.", "Bệnh\xa0viện|thích|tôi|."),
        (["او|می\u200cرود"], "ما می\u200cرویم،تو", "ما|می\u200cرویم|،|تو"),
    ],
)
def test_raw_text_is_split_as_the_sentences_were(sentences, text, words):
    assert [text[start:end] for start, end in learned(*sentences).split(text)] == words.split("|")


def test_the_ranges_of_conllu_teach_clitics_that_have_no_mark(tmp_path):
    contracted = [["و", "قال"], ["و", "كتب"], ["و", "ذهب"], ["كتاب", "ها"], ["بيت", "ها"], ["قلم", "ها"]]
    lines = ["1\tوزير" + "\tX" * 8, "2\tدرس" + "\tX" * 8, ""]
    for parts in contracted:
        cells = [f"1-2\t{''.join(parts)}", f"1\t{parts[0]}", f"2\t{parts[1]}"]
        lines += [*(cell + "\tX" * 8 for cell in cells), ""]
    model = train("tag", *[write_lines(tmp_path / "train.conllu", lines)] * 2, steps=1)
    words = [word for word, _ in model.predict("وقال ودرس درسها ودرسها وزير وردة")]
    assert words == ["و", "قال", "و", "درس", "درس", "ها", "و", "درس", "ها", "وزير", "وردة"]


def test_every_character_but_the_separators_is_in_one_word():
    draw = random.Random(0)
    pieces = [
        "l'",
        "n't",
        "'",
        "-",
        "a",
        "B.",
        "7",
        ",",
        " ",
        "\xa0",
        "北京",
        "住",
        "\u0301",
        "😀",
        "www.",
        "@",
    ]
    for _ in range(6):
        splitter = learned(
            *("|".join("".join(draw.choices(pieces, k=n % 2 + 1)) for n in range(9)) for _ in range(9))
        )
        for _ in range(40):
            text = "".join(draw.choices(pieces, k=12))
            offsets = splitter.split(text)
            assert all(start < end for start, end in offsets)
            assert "".join("".join(text[start:end] for start, end in offsets).split()) == "".join(
                text.split()
            )


def f1(splitter, texts, sentences):
    right = total = 0
    for text, words in zip(texts, sentences, strict=True):
        found = ["".join(text[start:end].split()) for start, end in splitter.split(text)]
        sides = [set(pairwise(accumulate(map(len, side), initial=0))) for side in (found, words)]
        right, total = right + len(sides[0] & sides[1]), total + len(found) + len(words)
    return 200 * right / total


def test_real_english_and_chinese_are_split_as_their_treebanks_are(public_data):
    path = public_data / "ud_english_ewt/en_ewt-ud-dev.conllu.gz"
    lines = gzip.decompress(path.read_bytes()).decode().split("\n")
    texts, words = [line[9:] for line in lines if line.startswith("# text = ")], read_tagged(path)["words"]
    assert f1(WordSplitter.learn(words[::2]), texts[1::2], words[1::2]) > 97.5
    words = read_tagged(public_data / "ud_chinese_gsd/zh-ud-dev.conllu.gz")["words"]
    assert f1(WordSplitter.learn(words[50:]), map("".join, words[:50]), words[:50]) > 72
