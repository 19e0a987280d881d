"""Made-up credentials in the places where people and agents write them, for `benchmarks.credentials`."""

import base64
import json
import string
import uuid
from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

from benchmarks.cases.planted import ALNUM, HEX, THINGS, digits, draw

URL_SAFE, BASE64 = ALNUM + "-_", ALNUM + "+/"
ROUNDS = 10


class Planted(NamedTuple):
    group: str
    kind: str
    text: str
    secret: str


def encoded(text: str) -> str:
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def services_keys(rng: Random) -> dict[str, tuple[str, str]]:
    """Each kind's public start, and the secret rest."""
    claims = f"{encoded(json.dumps({'alg': 'HS256'}))}.{encoded(json.dumps({'sub': digits(rng, 9)}))}."
    return {
        "OpenAI": ("sk-proj-", f"{draw(rng, 74, URL_SAFE)}T3BlbkFJ{draw(rng, 74, URL_SAFE)}"),
        "Anthropic": ("sk-ant-api03-", draw(rng, 93, URL_SAFE) + "AA"),
        "OpenRouter": ("sk-or-v1-", draw(rng, 64, HEX)),
        "DeepSeek": ("sk-", draw(rng, 32, HEX)),
        "Groq": ("gsk_", draw(rng, 52)),
        "xAI": ("xai-", draw(rng, 80)),
        "Perplexity": ("pplx-", draw(rng, 48)),
        "Replicate": ("r8_", draw(rng, 37)),
        "Hugging Face": ("hf_", draw(rng, 34, string.ascii_letters)),
        "LangSmith": ("lsv2_pt_", f"{draw(rng, 32, HEX)}_{draw(rng, 10, HEX)}"),
        "GitHub": ("ghp_", draw(rng, 36)),
        "GitHub, fine-grained": ("github_pat_", f"{draw(rng, 22)}_{draw(rng, 59)}"),
        "GitLab": ("glpat-", draw(rng, 20, URL_SAFE)),
        "npm": ("npm_", draw(rng, 36)),
        "Docker": ("dckr_pat_", draw(rng, 27, URL_SAFE)),
        "AWS key id": ("AKIA", draw(rng, 16, string.ascii_uppercase + "234567")),
        "Google": ("AIza", draw(rng, 35, URL_SAFE)),
        "Google OAuth": ("ya29.", draw(rng, 120, URL_SAFE)),
        "DigitalOcean": ("dop_v1_", draw(rng, 64, HEX)),
        "Databricks": ("dapi", draw(rng, 32, HEX)),
        "Vault": ("hvs.", draw(rng, 95, URL_SAFE)),
        "Stripe": ("sk_live_", draw(rng, 24)),
        "Slack": ("xoxb-", f"{digits(rng, 12)}-{digits(rng, 13)}-{draw(rng, 24)}"),
        "Slack webhook": ("https://hooks.slack.com/services/T0A1B2C3D4/B0A1B2C3D4/", draw(rng, 24)),
        "Discord webhook": (f"https://discord.com/api/webhooks/{digits(rng, 18)}/", draw(rng, 68, URL_SAFE)),
        "Telegram": (f"{digits(rng, 10)}:AA", draw(rng, 33, URL_SAFE)),
        "SendGrid": ("SG.", f"{draw(rng, 22, URL_SAFE)}.{draw(rng, 43, URL_SAFE)}"),
        "Shopify": ("shpat_", draw(rng, 32, HEX)),
        "JWT": (claims, draw(rng, 43, URL_SAFE)),
    }


KEYS_PLACES = ["Use @@ for now.", "export VALUE=@@", 'Client("@@")', "401: @@ was refused"]
TOKENS: dict[str, Callable[[Random], str]] = {
    "hex": lambda rng: draw(rng, 32, HEX),
    "letters and digits": lambda rng: draw(rng, rng.randint(20, 48)),
    "lower case": lambda rng: draw(rng, 32, string.ascii_lowercase + string.digits),
    "base64": lambda rng: draw(rng, 43, BASE64) + "=",
    "UUID": lambda rng: str(uuid.UUID(int=rng.getrandbits(128), version=4)),
}
TOKENS_PLACES = [
    "AWS_SECRET_ACCESS_KEY=@@",
    "export AZURE_OPENAI_API_KEY='@@'",
    "WANDB_KEY=@@",
    "aws_secret_access_key = @@",
    "aws configure set aws_secret_access_key @@",
    "ENV SERVICE_TOKEN @@",
    'api_key = "@@"',
    'SECRET_KEY: str = "@@"',
    "const client = new Client({ apiKey: '@@', retries: 2 });",
    'os.environ["MISTRAL_API_KEY"] = "@@"',
    'key = os.getenv("COHERE_API_KEY", "@@")',
    "const secret = process.env.JWT_SECRET || '@@';",
    '{"access_token": "@@", "expires_in": 3600}',
    '{"auths": {"registry.test": {"auth": "@@"}}}',
    "client_secret: @@",
    "- name: API_TOKEN\n  value: @@",
    '<add key="ApiKey" value="@@" />',
    "//registry.test/:_authToken=@@",
    "AccountName=shop;AccountKey=@@;EndpointSuffix=core.test",
    'curl -H "Authorization: Bearer @@" https://api.test/v1',
    'curl -H "X-Api-Key: @@" https://api.test/v1',
    "Authorization: Token @@",
    "Set-Cookie: session=@@; HttpOnly",
    "https://api.test/v1/items?access_token=@@&page=2",
    "https://maps.test/find?q=inn&key=@@",
    "https://files.test/a.csv?sv=2024-05-04&sig=@@",
    "deploy --token @@ --yes",
    "Here is my API key: @@",
    "The token is `@@`.",
    "| API key | @@ |",
]
PASSWORDS: dict[str, Callable[[Random], str]] = {
    "drawn": lambda rng: draw(rng, rng.randint(10, 20)),
    "drawn, with signs": lambda rng: draw(rng, 6) + rng.choice("!#%^*_-") + draw(rng, 7, ALNUM + "!#^*"),
    "a word and a number": lambda rng: rng.choice(THINGS).title() + digits(rng, 4) + rng.choice(["", "!"]),
    "digits for letters": lambda rng: "".join(rng.sample(THINGS, 2)).translate(str.maketrans("aeio", "4310")),
}
PASSWORDS_PLACES = [
    "DB_PASS=@@",
    "PGPASSWORD=@@ psql -h db",
    "POSTGRES_PASSWORD: @@",
    "spring.datasource.password=@@",
    'connect(user="app", password="@@")',
    '{"username": "app", "password": "@@"}',
    "define('DB_PASSWORD', '@@');",
    "<password>@@</password>",
    "postgres://app:@@@db.test:5432/shop",
    "redis://:@@@cache.test:6379/0",
    "jdbc:mysql://db.test/shop?user=app&password=@@",
    "Server=db;Uid=sa;Pwd=@@;",
    "mysql -u root -p@@ shop",
    "sshpass -p '@@' ssh box",
    "docker login -u app -p @@ registry.test",
    "redis-cli -h cache -a @@ ping",
    "curl -u app:@@ https://api.test",
    "echo '@@' | sudo -S reboot",
    "CREATE USER app IDENTIFIED BY '@@';",
    "ALTER ROLE app WITH PASSWORD '@@';",
    'requests.get(url, auth=("app", "@@"))',
    "machine api.test login app password @@",
    "The password for the staging database is @@.",
]


def planted(rng: Random) -> Iterator[Planted]:
    for _ in range(ROUNDS):
        for kind, (start, secret) in services_keys(rng).items():
            yield Planted(
                "A service's key", kind, rng.choice(KEYS_PLACES).replace("@@", start + secret), secret
            )
        body = "\n".join(draw(rng, 64, BASE64) for _ in range(25))
        key = f"-----BEGIN RSA PRIVATE KEY-----\n{body}\n-----END RSA PRIVATE KEY-----"
        yield Planted("A service's key", "private key", key, body)
        for group, values, places in (
            ("A named token", TOKENS, TOKENS_PLACES),
            ("A password", PASSWORDS, PASSWORDS_PLACES),
        ):
            for place in places:
                kind = rng.choice(list(values))
                secret = values[kind](rng)
                yield Planted(group, f"{kind} in {place!r}", place.replace("@@", secret, 1), secret)


def leaks(secret: str, text: str) -> bool:
    """Whether the text still has any eight characters of the secret."""
    return any(secret[at : at + 8] in text for at in range(max(1, len(secret) - 7)))
