"""The personal data that `--redact` replaces."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollbook.backend.redaction.redactor import Redactor

CARD = "4242 " * 3 + "4242"


def redacted(value, **options):
    return Redactor(value, personal_data=True, **options).of(value)


@pytest.mark.parametrize(
    "address",
    [
        "sean.o'connor@x.ie",
        "müller@x.de",
        "anna@bücher.de",
        "почта@пример.рф",
        "用户@例子.公司",
        "डाक@उदाहरण.भारत",
    ],
)
@pytest.mark.parametrize("form", ["Write to {}.", "<{}>", "send(f'{}')", "one\\n{}"])
def test_an_address_goes_whole_in_any_script(form, address):
    assert redacted(form.format(address)) == form.format("person1@example.com")


def test_an_address_goes_whole_from_json_that_escapes_its_letters():
    escaped = json.dumps({"to": "<müller@bücher.de>"}).replace("<", "\\u003c")
    assert json.loads(redacted(escaped)) == {"to": "<person1@example.com>"}


def test_the_words_around_an_address_stay_in_a_script_without_spaces():
    assert redacted("请联系who@corp.test谢谢") == "请联系person1@example.com谢谢"


@pytest.mark.parametrize(
    "code",
    [
        "out = q@k.transpose(-2, -1)",
        "y = x@self.weight",
        "y = x@w.mT",
        'fetch("/home/dashboard")',
        'app.get("/home/reviews", list)',
        "git clone git@code.test:shop/app.git",
        "ssh://deploy@host.example.com/srv",
        "postgres://app:password@db.example.com/shop",
        "logo@2x.png",
    ],
)
def test_code_and_urls_are_no_personal_data(code):
    assert redacted(code) == code


@pytest.mark.parametrize("form", ["cd /home/{}", "C:\\Users\\{}\\app", "~/.agent/projects/-home-{}-app/"])
def test_the_name_in_a_home_path_is_replaced(form):
    assert redacted(form.format("someone")) == form.format("user1")


def test_one_value_has_one_stand_in_and_two_have_two():
    said = ["a@x.test, b@x.test and a%40x.test", {"card": int(CARD.replace(" ", "")), "ssn": 123456789}]
    assert redacted(said) == [
        "person1@example.com, person2@example.com and person1@example.com",
        {"card": 9000000000000001, "ssn": 900000001},
    ]


def test_a_credential_that_is_kept_stays_whole():
    text = "smtp://app:Zq9xW2mTr7@mail.test for who@corp.test"
    assert redacted(text, credentials=False) == "smtp://app:Zq9xW2mTr7@mail.test for person1@example.com"


_PIECES = [CARD, "a@x.test", "é@x.test", "/home/someone/", "C:\\Users\\someone\\", "ssn: ", *"\"'\\\n :é"]
_VALUES = st.recursive(
    st.lists(st.sampled_from(_PIECES), max_size=6).map("".join)
    | st.sampled_from([4242424242424242, 123456789, None]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["ssn", "x"]), inner),
    max_leaves=6,
)


@given(_VALUES, st.integers(1, 2))
def test_json_stays_valid_also_inside_json(value, depth):
    for _ in range(depth):
        value = json.dumps(value)
    text = redacted(value)
    for _ in range(depth):
        text = json.loads(text)
