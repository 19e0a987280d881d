"""What is a credential, and what only looks like one."""

import json
import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cases import blind_credentials, planted_credentials
from benchmarks.credentials import blind_set
from rollbook.backend.redaction.redactor import Redactor, holds_credentials

DRAWN = "Zq9xW2mTr7Kd"
LONG = DRAWN + "Hv4cYb8NpL3sGf6Jw"


def redacted(value):
    return Redactor(value).of(value)


@pytest.mark.parametrize(
    "form",
    [
        "DB_PASS={}",
        "Server=db;Uid=sa;Pwd={};",
        "sshpass -p {} ssh box",
        "Cookie: session={}",
        "Cookie: sessionid={}; path=/",
        "postgres://app:{}@db.internal:5432/shop",
        "AWS_SECRET_ACCESS_KEY={}",
        "AZURE_OPENAI_API_KEY={}",
        "**Password:** {}",
        "<password>{}</password>",
        '{{"name": "DB_PASSWORD", "value": "{}"}}',
        "curl -u root:{} localhost",
        "mysql -u root -p{} shop",
        "My API key is {}.",
        "Mein Passwort ist {}.",
        "我的密码是{}。",
        "İİİ ACCESS_KEY={}",
        "DB_PASSWORD: ${{DB_PASSWORD:-{}}}",
        'variable "db_password" {{\n  type = string\n  default = "{}"\n}}',
        "  21→  - name: API_SECRET\n  22→    value: {}",
        "echo 'app:{}' | chpasswd",
        "A temporary password was made for root@localhost: {}",
        "https://maps.test/find?api_key={}&page=2",
    ],
)
def test_a_secret_is_found_by_what_stands_around_it(form):
    assert redacted(form.format(DRAWN)) == form.format("[KEY_1]")


@pytest.mark.parametrize(
    "code",
    [
        "token = tokens[0]",
        "password = get_password2()",
        "api_key = settings.key_v2",
        "token=$TOKEN_2",
        "secret: Uint8Array;",
        "token = base64Token",
        "const password = sha256Hash;",
        "webhook_secret=webhook_secret,",
        "if (typeof this.password === 'function') {",
        'renderPass = "translucent"',
        'password = f"{prefix}"',
        "the task-of-reading-a-long-file-name",
        '<div class="sk-toggleable__label-arrow">',
        "OPENAI_API_KEY=sk-your-api-key-goes-right-here",
        "mysql://scott:tiger@localhost/test",
        "postgres://app:${DB_PASSWORD}@db/shop",
        "http://localhost:8000/@someone",
        'if pem.startswith("-----BEGIN PRIVATE KEY-----"):',
        f"https://api.test/items?page_token={LONG}",
        f'{{"idempotency_key": "{LONG}", "request_id": "{LONG}"}}',
        f"arn:aws:secretsmanager:eu-west-1:1:secret:{LONG}",
        '{"session_id": "0b1f6c52-8a3e-4d7b-9c11-5e2a7f90d3b4"}',
        "PWD=/srv/app2",
        "password: {{ .Values.auth.password | b64enc | quote }}",
        "The password is incorrect!",
        "The password is base64-encoded.",
        '{"password": "Contraseña"}',
        "POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?unset123}",
        f"Cache restored from key: {LONG}",
        "docker run -u 1000:100000 -p 8080:80 shop",
    ],
)
def test_code_identifiers_and_urls_are_left_alone(code):
    assert not holds_credentials(code)


@pytest.mark.parametrize("plant", [planted_credentials.planted, blind_set])
def test_at_least_98_in_100_planted_credentials_are_replaced(plant):
    cases = list(plant(random.Random(1)))
    missed = [case for case in cases if planted_credentials.leaks(case.secret, redacted(case.text))]
    assert len(missed) <= 0.02 * len(cases)


def test_no_look_alike_is_changed():
    texts = [text for _, text in blind_credentials.look_alikes(random.Random(1))]
    assert [text for text in texts if redacted(text) != text] == []


@pytest.mark.parametrize("before", ["", "    12\t", "     7→", "+", "# "])
def test_a_private_key_goes_whole_however_a_tool_prints_it(before):
    body = ["".join(random.Random(line).choices(string.ascii_letters, k=64)) for line in range(3)]
    lines = ["-----BEGIN RSA PRIVATE KEY-----", *body, "Qm9v==", "-----END RSA PRIVATE KEY-----"]
    text = "\n".join(before + line for line in lines)
    assert redacted(text) == f"{before}[KEY_1]"
    assert json.loads(redacted(json.dumps({"file": text}, ensure_ascii=False))) == {
        "file": f"{before}[KEY_1]"
    }


def test_a_value_that_is_named_once_is_replaced_wherever_it_stands():
    said = ["Try p#Zq9xW2mT first.", "redis://:p%23Zq9xW2mT@cache.internal"]
    assert redacted(said) == ["Try [KEY_1] first.", "redis://:[KEY_1]@cache.internal"]


@pytest.mark.parametrize("form", ["| password | {} |", "password: {}", "My password is {}!"])
def test_a_password_that_a_person_chose_needs_no_quotes(form):
    assert "horse" not in redacted(form.format("Zq9horse77"))


def test_a_password_that_is_a_word_is_replaced_only_as_a_password():
    said = ["DB_PASSWORD=sunshine", "What sunshine!", {"password": "sunshine"}]
    assert redacted(said) == ["DB_PASSWORD=[KEY_1]", "What sunshine!", {"password": "[KEY_1]"}]


@pytest.mark.parametrize(
    "around",
    [
        lambda value: {"headers": {"x-api-key": value}},
        lambda value: {"env": [{"name": "DB_PASSWORD", "value": value}]},
        lambda value: {"command": ["mysql", "--password", value]},
    ],
)
def test_a_field_or_an_argument_names_its_value(around):
    assert redacted(around(DRAWN)) == around("[KEY_1]")


def test_ten_thousand_secrets_get_a_stand_in_each():
    chance = random.Random(0)
    values = ["".join(chance.choices("0123456789abcdef", k=32)) for _ in range(10_000)]
    text = "\n".join(f"API_KEY={value} used {value}" for value in values)
    assert redacted(text).split("\n") == [f"API_KEY=[KEY_{n}] used [KEY_{n}]" for n in range(1, 10_001)]


_PIECES = ["sk-" + LONG, "password=", "DB_PASS=", "token: ", "://app:", "@", DRAWN, "1234567", *"\"'\\\n :,é"]
_VALUES = st.recursive(
    st.lists(st.sampled_from(_PIECES), max_size=6).map("".join) | st.sampled_from([48291034, None]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["password", "api_key", "x"]), inner),
    max_leaves=6,
)


@given(_VALUES, st.integers(1, 2))
def test_json_stays_valid_also_inside_json(value, depth):
    for _ in range(depth):
        value = json.dumps(value)
    text = redacted(value)
    for _ in range(depth):
        text = json.loads(text)


@given(_VALUES)
def test_something_is_replaced_exactly_where_the_quick_search_finds_a_credential(value):
    assert (redacted([value]) != [value]) == holds_credentials(value)
