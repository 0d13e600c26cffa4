import pytest

from decoding.languages import differ, find_token, language_code, language_name, short_spelling

NLLB = ["deu_Latn", "zho_Hans", "zho_Hant", "srp_Cyrl", "arb_Arab", "arb_Latn", "ace_Arab"]


@pytest.mark.parametrize(
    "spelling", ["de", "DE", "deu", "ger", "de_DE", "de-at", "deu_Latn", " German", "Deutsch"]
)
def test_every_spelling_gives_one_code(spelling):
    assert (language_code(spelling), language_name(spelling)) == ("de", "German")


@pytest.mark.parametrize("word", ["src", "ref", "ts", "txt", "de_text", "en-de-fr", "ROMANCE", ""])
def test_other_words_are_no_languages(word):
    assert language_code(word) is None


def test_a_script_is_kept_only_where_it_changes_the_letters():
    spellings = ["fr_FR", "zho-CN", "zh-TW", "zh-Hans-HK", "sr_Latn_RS", "ace-Arab"]
    short = ["fr", "zh", "zho_Hant", "zh", "srp_Latn", "ace_Arab"]
    assert list(map(short_spelling, spellings)) == short


def test_only_known_languages_differ():
    assert differ("de", "fra")
    assert not any(differ(*pair) for pair in [("de", "German"), ("de", "gem"), ("no", "nb")])


@pytest.mark.parametrize(
    ("spelling", "tokens", "token"),
    [
        ("de", NLLB, "deu_Latn"),
        ("de_DE", NLLB, "deu_Latn"),
        ("zh", NLLB, "zho_Hans"),
        ("zh_TW", NLLB, "zho_Hant"),
        ("ar", NLLB, "arb_Arab"),
        ("ace", NLLB, "ace_Arab"),
        ("sr_Latn", NLLB, None),
        ("deu_Cyrl", NLLB, None),
        ("German", ["__de__", "__en__"], "__de__"),
        ("deu_Latn", ["de_DE", "en_XX"], "de_DE"),
        ("de", ["<2de>", "<2de_CH>"], "<2de>"),
        ("pt", [">>pt_BR<<", ">>pt_PT<<"], None),
        ("pt_BR", [">>pt<<", ">>pt_BR<<"], ">>pt_BR<<"),
    ],
)
def test_a_models_token(spelling, tokens, token):
    assert find_token(spelling, tokens) == token
