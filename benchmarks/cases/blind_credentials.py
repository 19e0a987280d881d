"""Made-up credentials as they turn up in agent transcripts, and texts that only look as if they held one."""

import base64
import json
import string
import textwrap
import uuid
from collections.abc import Iterator
from random import Random
from urllib.parse import quote

DIGITS = string.digits
HEX = "0123456789abcdef"
LOWER = string.ascii_lowercase + DIGITS
UPPER = string.ascii_uppercase + DIGITS
ALNUM = string.ascii_letters + DIGITS
URLSAFE = ALNUM + "-_"
BASE32 = string.ascii_uppercase + "234567"
WORDS = [
    "autumn",
    "biscuit",
    "blanket",
    "cactus",
    "compass",
    "dolphin",
    "espresso",
    "falcon",
    "glacier",
    "harbour",
    "lantern",
    "mango",
    "meadow",
    "noodle",
    "orchard",
    "pancake",
    "penguin",
    "pickle",
    "pumpkin",
    "rocket",
    "saffron",
    "thunder",
    "tractor",
    "velvet",
    "walnut",
    "winter",
]


def _draw(rng: Random, length: int, alphabet: str = ALNUM) -> str:
    return "".join(rng.choices(alphabet, k=length))


def _b64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _b64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _uuid(rng: Random) -> str:
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))


def _generated(rng: Random) -> str:
    """A password from a password manager, with symbols."""
    return _draw(rng, 4) + rng.choice("!#%&*^") + _draw(rng, 12, ALNUM + "!#%&*^@$") + _draw(rng, 3)


def _chosen(rng: Random) -> str:
    """A password as a person makes one up."""
    first, second = rng.sample(WORDS, 2)
    number = rng.randint(10, 99)
    return rng.choice(
        [
            f"{first.title()}{rng.randint(2015, 2026)}!",
            f"{first}{second}{number}",
            f"{first.title()}{second.title()}{number}",
            f"{first.title().replace('a', '4').replace('e', '3').replace('o', '0')}_{number}!",
            f"{first}_{second}{rng.randint(1, 9)}",
        ]
    )


def _jwt(rng: Random, **claims: str) -> str:
    header = b'{"alg":"HS256","typ":"JWT"}'
    payload = json.dumps({**claims, "exp": rng.randint(1_750_000_000, 1_990_000_000)}, separators=(",", ":"))
    return ".".join(_b64url(part) for part in (header, payload.encode(), rng.randbytes(32)))


def _pem(label: str, data: bytes) -> tuple[str, str]:
    """An armoured block, and the second line of its body."""
    lines = textwrap.wrap(_b64(data), 64)
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----"]), lines[1]


def credentials(rng: Random) -> Iterator[tuple[str, str, str]]:
    """Yield (kind, text, secret), where the secret is the part of the text that must not survive."""

    def case(kind: str, secret: str, *lines: str) -> tuple[str, str, str]:
        return kind, "\n".join(lines).replace("<S>", secret), secret

    def draw(length: int, alphabet: str = ALNUM) -> str:
        return _draw(rng, length, alphabet)

    def b64(size: int) -> str:
        return _b64(rng.randbytes(size))

    def chosen() -> str:
        return _chosen(rng)

    def generated() -> str:
        return _generated(rng)

    # .env files
    yield case(
        "env-openai",
        draw(74, URLSAFE) + "T3BlbkFJ" + draw(74, URLSAFE),
        "OPENAI_API_KEY=sk-proj-<S>",
        "LOG_LEVEL=info",
    )
    yield case("env-anthropic", draw(93, URLSAFE) + "AA", 'ANTHROPIC_API_KEY="sk-ant-api03-<S>"')
    yield case("env-db-password", chosen(), "DB_HOST=db.internal", "DB_USER=shop", "DB_PASSWORD=<S>")
    yield case("env-short-name", generated(), "SMTP_USER=mailer@example.com", "SMTP_PASS='<S>'")
    yield case("env-jwt-secret", draw(64, HEX), "JWT_SECRET=<S>", "JWT_EXPIRES_IN=7d")
    yield case("env-laravel", b64(32), "APP_ENV=production", "APP_KEY=base64:<S>", "APP_DEBUG=false")
    yield case("env-stripe-webhook", draw(32), "STRIPE_WEBHOOK_SECRET=whsec_<S>")
    yield case(
        "env-supabase", _jwt(rng, iss="supabase", role="service_role"), "SUPABASE_SERVICE_ROLE_KEY=<S>"
    )
    yield case("env-commented-out", draw(32), "# old one, still works on staging", "# BILLING_API_KEY=<S>")
    yield case("env-azure-openai", draw(32, HEX), "AZURE_OPENAI_KEY=<S>", "AZURE_OPENAI_DEPLOYMENT=chat")
    yield case("env-twilio", draw(32, HEX), f"TWILIO_ACCOUNT_SID=AC{draw(32, HEX)}", "TWILIO_AUTH_TOKEN=<S>")
    yield case(
        "env-sendgrid",
        f"{draw(22, URLSAFE)}.{draw(43, URLSAFE)}",
        "MAIL_USERNAME=apikey",
        "MAIL_PASSWORD=SG.<S>",
    )
    yield case(
        "env-app-password",
        " ".join(draw(4, string.ascii_lowercase) for _ in range(4)),
        "EMAIL_HOST_USER=alerts@example.com",
        "EMAIL_HOST_PASSWORD=<S>",
    )
    yield case("env-suffixed-name", draw(24), "REDIS_PASSWORD_PROD=<S>  # rotated in spring")
    yield case("env-grep", draw(52), "./.env.local:4:GROQ_API_KEY=gsk_<S>", "./.env.example:4:GROQ_API_KEY=")

    # Shell
    yield case(
        "export-aws",
        b64(30),
        f"export AWS_ACCESS_KEY_ID=AKIA{draw(16, BASE32)}",
        "export AWS_SECRET_ACCESS_KEY=<S>",
    )
    yield case("export-github", draw(36), "export GH_TOKEN=ghp_<S>", "gh pr list")
    yield case("export-vault", draw(90, URLSAFE), "export VAULT_TOKEN=hvs.CAES<S>")
    yield case("inline-pgpassword", chosen(), "PGPASSWORD='<S>' psql -h db.internal -U app -c '\\dt'")
    yield case("mysql-flag", chosen(), "mysqldump -h db.internal -u root -p'<S>' shop > shop.sql")
    yield case("redis-cli", draw(24), "redis-cli -h cache.internal -a <S> ping")
    yield case("docker-login", draw(27, URLSAFE), "docker login -u deploy -p dckr_pat_<S>")
    yield case(
        "password-stdin", draw(28), 'echo "<S>" | docker login registry.internal -u ci --password-stdin'
    )
    yield case("docker-run", chosen(), 'docker run -d -e "MSSQL_SA_PASSWORD=<S>" -p 1433:1433 mssql:2022')
    yield case("curl-user", chosen(), "curl -s -u 'elastic:<S>' https://search.internal:9200/_cat/indices")
    yield case("sshpass", chosen(), "sshpass -p '<S>' ssh deploy@build.internal uptime")
    yield case(
        "kubectl-literal",
        generated(),
        "kubectl create secret generic db \\",
        "  --from-literal=password='<S>'",
    )
    yield case("hub-login", draw(34, string.ascii_letters), "huggingface-cli login --token hf_<S>")
    yield case("wandb-login", draw(40, HEX), "wandb login <S>", "python train.py --epochs 3")
    yield case(
        "az-login",
        f"{draw(3)}8Q~{draw(34, URLSAFE)}",
        f"az login --service-principal -u {_uuid(rng)} -p <S> --tenant {_uuid(rng)}",
    )
    yield case("powershell-env", draw(32), '$env:MISTRAL_API_KEY = "<S>"')
    yield case("gh-secret-set", draw(40, URLSAFE), 'gh secret set CLOUDFLARE_API_TOKEN --body "<S>"')
    yield case("echo-variable", draw(40), "$ echo $DEPLOY_TOKEN", "<S>")
    yield case("aws-configure-set", b64(30), "aws configure set aws_secret_access_key <S> --profile ci")

    # Containers, clusters, CI and infrastructure
    yield case(
        "compose-map",
        chosen(),
        "  db:",
        "    image: postgres:16",
        "    environment:",
        "      POSTGRES_PASSWORD: <S>",
    )
    yield case(
        "compose-list",
        draw(20),
        "    environment:",
        "      - RABBITMQ_DEFAULT_USER=app",
        "      - RABBITMQ_DEFAULT_PASS=<S>",
    )
    yield case(
        "compose-command", draw(24), "    image: redis:7", "    command: redis-server --requirepass <S>"
    )
    yield case("compose-default", draw(20), "      MINIO_ROOT_PASSWORD: ${MINIO_ROOT_PASSWORD:-<S>}")
    yield case("dockerfile-env", draw(36), "FROM node:20", "ENV NPM_TOKEN npm_<S>", "RUN npm ci")
    yield case(
        "k8s-secret",
        _b64(chosen().encode()),
        "kind: Secret",
        "type: Opaque",
        "data:",
        "  username: YXBw",
        "  password: <S>",
    )
    yield case("k8s-env", generated(), "env:", "  - name: DATABASE_PASSWORD", '    value: "<S>"')
    yield case(
        "kubeconfig",
        _jwt(rng, sub="system:serviceaccount:ci:deployer"),
        "users:",
        "- name: deployer",
        "  user:",
        "    token: <S>",
    )
    yield case("helm-set", chosen(), "helm install grafana ./grafana --set 'adminPassword=<S>' -n monitoring")
    yield case("actions-env", draw(40, HEX), "- run: sonar-scanner", "  env:", "    SONAR_TOKEN: sqp_<S>")
    yield case("gitlab-ci", draw(20, URLSAFE), "variables:", '  RELEASE_PAT: "glpat-<S>"')
    yield case(
        "terraform-resource",
        generated(),
        'resource "aws_db_instance" "main" {',
        '  username = "app"',
        '  password = "<S>"',
        "}",
    )
    yield case(
        "terraform-variable",
        chosen(),
        'variable "db_password" {',
        "  type    = string",
        '  default = "<S>"',
        "}",
    )
    yield case("terraform-tfvars", draw(64, HEX), 'region   = "ams3"', 'do_token = "dop_v1_<S>"')
    yield case("ansible-inventory", chosen(), "web1.internal ansible_user=deploy ansible_become_pass=<S>")

    # Configuration files
    yield case(
        "ini-aws",
        b64(30),
        "[default]",
        f"aws_access_key_id = AKIA{draw(16, BASE32)}",
        "aws_secret_access_key = <S>",
    )
    yield case("ini-mysql", chosen(), "[client]", "user = backup", "password = <S>")
    yield case(
        "pypirc", draw(140, URLSAFE), "[pypi]", "username = __token__", "password = pypi-AgEIcHlwaS5vcmc<S>"
    )
    yield case("npmrc", _uuid(rng), "//npm.internal/:_authToken=<S>", "always-auth=true")
    yield case("netrc", draw(24), "machine artifacts.internal", "  login ci", "  password <S>")
    yield case("pgpass", chosen(), "$ cat ~/.pgpass", "db.internal:5432:orders:reporting:<S>")
    yield case("toml-token", b64(64), "[[outputs.influxdb_v2]]", '  token = "<S>"', '  bucket = "metrics"')
    yield case("yaml-rails", draw(128, HEX), "production:", "  secret_key_base: <S>")
    yield case(
        "yaml-passphrase",
        "-".join(rng.sample(WORDS, 4)),
        "backup:",
        "  target: /mnt/backup",
        "  encryption_passphrase: <S>",
    )
    yield case("properties", chosen(), "spring.datasource.username=app", "spring.datasource.password=<S>")
    yield case("json-oauth-client", draw(28, URLSAFE), '{"web":{"client_secret":"GOCSPX-<S>"}}')
    yield case(
        "json-mcp",
        f"{draw(22)}_{draw(59)}",
        '"env": {',
        '  "GITHUB_PERSONAL_ACCESS_TOKEN": "github_pat_<S>"',
        "}",
    )
    yield case(
        "json-docker-auth",
        _b64(f"ci:{draw(20)}".encode()),
        '{"auths": {"registry.internal": {"auth": "<S>"}}}',
    )
    yield case(
        "json-escaped", chosen(), r'{"body": "{\"email\": \"ops@example.com\", \"password\": \"<S>\"}"}'
    )
    yield case(
        "xml-element",
        draw(20),
        "<server>",
        "  <username>deploy</username>",
        "  <password><S></password>",
        "</server>",
    )
    yield case("xml-attribute", draw(32, HEX), '<add key="PaymentApiKey" value="<S>" />')
    yield case("wireguard", b64(32), "[Interface]", "PrivateKey = <S>", "Address = 10.8.0.2/24")

    # Code
    yield case("python-client", draw(20) + "T3BlbkFJ" + draw(20), 'client = OpenAI(api_key="sk-<S>")')
    yield case("python-django", draw(50, LOWER + "!@#$%^&*(-_=+)"), "SECRET_KEY = '<S>'", "DEBUG = False")
    yield case("python-keyword", chosen(), 'psycopg2.connect(host="db.internal", user="etl", password="<S>")')
    yield case("python-getenv-default", draw(32, HEX), 'API_KEY = os.getenv("WEATHER_API_KEY", "<S>")')
    yield case("python-environ", draw(32), 'os.environ["TAVILY_API_KEY"] = "tvly-<S>"')
    yield case("python-smtp-login", chosen(), "server.starttls()", 'server.login("bot@example.com", "<S>")')
    yield case("python-auth-tuple", draw(20), 'requests.get(url, auth=("reporting", "<S>"), timeout=10)')
    yield case(
        "python-annotated",
        draw(43, URLSAFE),
        "class Settings(BaseSettings):",
        '    session_secret: str = "<S>"',
    )
    yield case("js-stripe", draw(97), "const stripe = require('stripe')('sk_live_51<S>');")
    yield case("js-gemini", draw(33, URLSAFE), 'const genAI = new GoogleGenerativeAI("AIzaSy<S>");')
    yield case("js-fallback", draw(40), "const secret = process.env.JWT_SECRET || '<S>';")
    yield case(
        "js-discord",
        f"{draw(6, URLSAFE)}.{draw(38, URLSAFE)}",
        f"client.login('{_b64url(('1' + draw(18, DIGITS)).encode())}.<S>');",
    )
    yield case(
        "js-browser-test",
        chosen(),
        "await page.goto('https://admin.example.com');",
        "await page.fill('#password', '<S>');",
    )
    yield case("go-bytes", draw(32), 'var jwtSigningKey = []byte("<S>")')
    yield case("go-dsn", draw(16), 'db, err := sql.Open("mysql", "app:<S>@tcp(db.internal:3306)/shop")')
    yield case("java-constant", draw(36), 'private static final String CLIENT_SECRET = "<S>";')
    yield case(
        "java-jdbc", chosen(), 'DriverManager.getConnection("jdbc:mysql://db.internal/crm", "crm", "<S>");'
    )
    yield case("php-define", generated(), "define( 'DB_USER', 'wp' );", "define( 'DB_PASSWORD', '<S>' );")
    yield case("php-array", chosen(), "'username' => 'shop',", "'password' => '<S>',")
    yield case(
        "ruby-slack",
        draw(24),
        "Slack.configure do |config|",
        f"  config.token = 'xoxb-{draw(12, DIGITS)}-{draw(13, DIGITS)}-<S>'",
        "end",
    )
    yield case("sql-role", chosen(), "CREATE ROLE reporting WITH LOGIN PASSWORD '<S>';")
    yield case("sql-identified-by", generated(), "ALTER USER 'app'@'%' IDENTIFIED BY '<S>';")

    # Connection strings
    yield case("postgres-url", draw(24), "DATABASE_URL=postgresql://app:<S>@db.internal:5432/app")
    yield case(
        "mongo-url",
        quote(generated(), safe=""),
        'mongoose.connect("mongodb+srv://api:<S>@cluster0.example.com/shop?retryWrites=true")',
    )
    yield case("redis-url", draw(32), "broker_url = 'rediss://:<S>@cache.internal:6380/0'")
    yield case("ado-string", chosen(), '"Default": "Server=sql.internal;Database=crm;Uid=sa;Pwd=<S>;"')
    yield case(
        "azure-storage",
        b64(64),
        "DefaultEndpointsProtocol=https;AccountName=logs;AccountKey=<S>;EndpointSuffix=core.windows.net",
    )

    # HTTP and URLs
    yield case(
        "curl-bearer", draw(48), "curl https://api.example.com/v1/me \\", '  -H "Authorization: Bearer <S>"'
    )
    yield case("curl-api-key", _uuid(rng), "curl -H 'X-API-Key: <S>' https://api.example.com/orders")
    yield case(
        "curl-verbose-basic",
        _b64(f"admin:{chosen()}".encode()),
        "> GET /status HTTP/1.1",
        "> Host: ci.internal",
        "> Authorization: Basic <S>",
        "> Accept: */*",
    )
    yield case("header-token-scheme", draw(40, HEX), 'headers = {"Authorization": "Token <S>"}')
    yield case("set-cookie", draw(32, LOWER), "< HTTP/2 302", "< set-cookie: sessionid=<S>; HttpOnly; Secure")
    yield case("oauth-response", draw(64, URLSAFE), '{"token_type":"Bearer","refresh_token":"<S>"}')
    yield case("form-body", draw(32), "grant_type=client_credentials&client_id=reports&client_secret=<S>")
    yield case("url-query", draw(32, HEX), "https://api.example.com/v3/search?q=bikes&apikey=<S>&page=2")
    yield case("url-git-remote", draw(36), "origin\thttps://ghp_<S>@git.example.com/shop/web.git (fetch)")
    yield case(
        "url-slack-webhook",
        draw(24),
        f"Post it to https://hooks.slack.com/services/T{draw(10, UPPER)}/B{draw(10, UPPER)}/<S>",
    )
    yield case(
        "url-telegram",
        "AA" + draw(33, URLSAFE),
        f"GET https://api.telegram.org/bot{draw(10, DIGITS)}:<S>/getUpdates",
    )
    yield case(
        "url-signed",
        quote(b64(32), safe=""),
        "https://files.example.com/backups/db.bak?sv=2022-11-02&sp=rw&se=2031-01-01&sr=b&sig=<S>",
    )

    # Errors, logs, listings and diffs
    yield case(
        "error-url",
        draw(40),
        "HTTPError: 429 Too Many Requests for url: https://api.example.com/feed?access_token=<S>",
    )
    yield case(
        "log-config", chosen(), "DEBUG connecting with {'user': 'etl', 'password': '<S>', 'port': 5432}"
    )
    yield case("log-generated-password", draw(32), "[Note] [Entrypoint]: GENERATED ROOT PASSWORD: <S>")
    yield case("log-jupyter", draw(48, HEX), "[I ServerApp] http://lab.internal:8888/lab?token=<S>")
    yield case("numbered-env", draw(40), "     1\tPORT=3000", "     2\tCOOKIE_SECRET=<S>", "     3\tDEBUG=0")
    yield case("numbered-yaml", chosen(), "    11→database:", "    12→  user: app", "    13→  password: <S>")
    yield case(
        "diff-removed",
        draw(32, HEX),
        "@@ -3,1 +3,1 @@",
        '-const apiKey = "<S>";',
        "+const apiKey = process.env.API_KEY;",
    )
    yield case("diff-added", draw(64, HEX), "+++ b/.env", "@@ -0,0 +1 @@", "+LLM_KEY=sk-or-v1-<S>")

    # Private keys
    block, line = _pem("EC PRIVATE KEY", bytes.fromhex("30770201010420") + rng.randbytes(114))
    yield "key-ec", block, line
    block, line = _pem("OPENSSH PRIVATE KEY", b"openssh-key-v1\0" + rng.randbytes(177))
    yield "key-openssh", block, line
    block, line = _pem("PRIVATE KEY", bytes.fromhex("308204be020100") + rng.randbytes(400))
    yield "key-in-json", json.dumps({"type": "service_account", "private_key": block + "\n"}), line
    yield case(
        "key-truncated",
        b64(48),
        "$ head -3 deploy.pem",
        "-----BEGIN RSA PRIVATE KEY-----",
        "MIIEpAIBAAKCAQEA" + b64(36),
        "<S>",
    )

    # Conversation
    yield case("chat-known-key", draw(93, URLSAFE) + "AA", "sk-ant-api03-<S> try this one instead")
    yield case("chat-opaque-key", draw(40), "Here's my API key: <S>", "Can you put it in the config?")
    yield case("chat-token-next-line", draw(48, HEX), "ok I made a new access token", "", "<S>")
    yield case("chat-password-is", chosen(), "I can't log in. My password is <S> and it worked yesterday.")
    yield case("chat-password-for", chosen(), "The password for the staging database is `<S>`.")
    yield case("chat-changed-to", chosen(), "I changed my password to <S> but the app still rejects it")
    yield case("chat-login-pair", chosen(), "You can log in to the dashboard with admin / <S>")
    yield case("chat-markdown", draw(14), "Your account is ready.", "- **Temporary password:** <S>")
    yield case("chat-german", chosen(), "Mein Passwort ist <S>, aber die Anmeldung klappt nicht.")


def look_alikes(rng: Random) -> Iterator[tuple[str, str]]:
    """Yield (kind, text), where the text holds no credential and must be left as it is."""

    def case(kind: str, *lines: str) -> tuple[str, str]:
        return kind, "\n".join(lines)

    def draw(length: int, alphabet: str = ALNUM) -> str:
        return _draw(rng, length, alphabet)

    def b64(size: int) -> str:
        return _b64(rng.randbytes(size))

    # Code that handles credentials
    yield case("python-environ", 'api_key = os.environ["OPENAI_API_KEY"]')
    yield case("python-pass-through", "connect(user=settings.db_user, password=settings.db_password)")
    yield case(
        "python-signature", "def login(username: str, password: SecretStr, token: Optional[str] = None):"
    )
    yield case("python-prompt", 'password = getpass.getpass("Password: ")')
    yield case("python-header", 'headers = {"Authorization": f"Bearer {access_token}"}')
    yield case("python-generate", "SECRET_KEY = secrets.token_urlsafe(32)")
    yield case("python-model", "password = models.CharField(max_length=128)")
    yield case("python-url-template", 'url = f"postgresql://{user}:{password}@{host}:5432/{name}"')
    yield case("js-split", "const token = req.headers.authorization?.split(' ')[1];")
    yield case("js-object", "await save({ password: hashedPassword, refreshToken: newRefreshToken });")
    yield case("js-storage-key", "const TOKEN_STORAGE_KEY = 'shop.auth.accessToken';")
    yield case("js-fetch", "fetch('/api/me', { credentials: 'same-origin' });")
    yield case("ts-interface", "interface Session {", "  apiKey: string;", "  token: CancellationToken;", "}")
    yield case("jsx-input", '<input type="password" autoComplete="current-password" value={password} />')
    yield case("go-struct", "type Config struct {", '\tPassword string `json:"password,omitempty"`', "}")
    yield case("java-constant", 'static final String API_KEY_HEADER = "X-Api-Key";')
    yield case("php-env", "'password' => env('DB_PASSWORD', ''),")
    yield case("ruby-credentials", "secret_key = Rails.application.credentials.secret_key_base")
    yield case(
        "sql-parameter", "UPDATE users SET password = :new_password, reset_token = NULL WHERE id = :id;"
    )
    yield case("enum-members", 'PASSWORD_RESET = "password_reset"', 'INVALID_TOKEN = "auth/invalid-token"')
    yield case("key-regex", r'KEY_PATTERN = re.compile(r"sk-[A-Za-z0-9]{48}")')
    yield case("pem-check", 'if pem.startswith("-----BEGIN PRIVATE KEY-----"):', "    return load_pkcs8(pem)")

    # Placeholders and references
    yield case("placeholder-words", "OPENAI_API_KEY=your-api-key-here")
    yield case("placeholder-angle", 'curl -H "Authorization: Bearer <ACCESS_TOKEN>" https://api.example.com')
    yield case("placeholder-xs", "GITHUB_TOKEN=ghp_" + "x" * 36)
    yield case("placeholder-dots", 'export ANTHROPIC_API_KEY="sk-ant-..."')
    yield case("placeholder-url", "The format is postgresql://USER:PASSWORD@HOST:PORT/DATABASE")
    yield case("empty-values", "DB_PASSWORD=", "DB_HOST=database.internal", "API_TOKEN=", "PORT=8080")
    yield case("masked", "password: ********", "api_key: [REDACTED]")
    yield case("shell-variable", 'docker login -u "$REGISTRY_USER" -p "$REGISTRY_PASSWORD" registry.internal')
    yield case("shell-substitution", "export GH_TOKEN=$(gh auth token)")
    yield case("compose-required", "POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?must be set}")
    yield case("actions-secret", "NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}")
    yield case("helm-template", "password: {{ .Values.auth.password | b64enc | quote }}")
    yield case(
        "k8s-reference",
        "- name: DB_PASSWORD",
        "  valueFrom:",
        "    secretKeyRef:",
        "      name: orders-db-v2",
        "      key: password",
    )
    yield case("k8s-secret-name", "tls:", "  - secretName: wildcard-example-com-2025")
    yield case("terraform-reference", "master_password = random_password.db.result")
    yield case("terraform-plan", "  + password = (sensitive value)", "  + token    = (known after apply)")
    yield case("secret-paths", "DB_PASSWORD_FILE=/run/secrets/db_password", "private_key: /etc/ssl/web01.key")
    yield case(
        "secret-arn",
        f"SECRET_ARN=arn:aws:secretsmanager:eu-west-1:{draw(12, DIGITS)}:secret:prod/db-{draw(6)}",
    )

    # Settings and commands
    yield case("password-policy", "PASSWORD_MIN_LENGTH=12", "PASSWORD_HASHER=pbkdf2_sha256")
    yield case("token-settings", "TOKEN_TTL_MS=86400000", "TOKEN_URL=https://id.example.com/oauth2/token")
    yield case("sshd-config", "PasswordAuthentication no", "PermitRootLogin prohibit-password")
    yield case("translations", '"password": "Contraseña",', '"forgotPassword": "¿Olvidaste tu contraseña?"')
    yield case("dependencies", '"jsonwebtoken": "^9.0.2",', '"next-auth": "5.0.0-beta.25"')
    yield case("p-flags", "mkdir -p build/output2", "docker run -p 8080:8080 -u 1000:1000 web")
    yield case("mysql-prompt", "mysql -u root -p inventory_2024")
    yield case("working-directory", "PWD=/srv/app/releases/20250114", "OLDPWD=/srv/app")

    # Hashes, identifiers and public material
    yield case("git-log", f"commit {draw(40, HEX)}", "", "    Fix token refresh after a password change")
    yield case("image-digest", f"registry.internal/auth@sha256:{draw(64, HEX)}")
    yield case("lockfile", f'"integrity": "sha512-{b64(64)}"')
    yield case("go-sum", f"example.com/oauth2 v0.21.0 h1:{b64(32)}")
    yield case("checksum", f"{draw(64, HEX)}  secrets-operator.tar.gz")
    yield case("response-headers", f"< x-request-id: req_{draw(32, HEX)}", f'< etag: "{draw(32, HEX)}"')
    yield case("payment-ids", f'{{"id": "pi_{draw(24)}", "customer": "cus_{draw(14)}"}}')
    yield case("tool-call-id", f'{{"type": "tool_result", "tool_use_id": "toolu_01{draw(22)}"}}')
    yield case("idempotency-key", f"Idempotency-Key: {_uuid(rng)}")
    yield case("cache-key", f"Cache restored from key: Linux-node-{draw(64, HEX)}")
    yield case("object-key", f'{{"Key": "uploads/{_uuid(rng)}.pdf", "Size": 48213}}')
    yield case("page-token", f'{{"items": [], "nextPageToken": "{draw(24)}"}}')
    yield case("oauth-public-ids", f"AZURE_CLIENT_ID={_uuid(rng)}", f"AZURE_TENANT_ID={_uuid(rng)}")
    yield case("ssh-public-key", f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{draw(43)} deploy@build.internal")
    yield case("host-fingerprint", f"ED25519 key fingerprint is SHA256:{b64(32).rstrip('=')}.")
    yield case("pem-public-key", _pem("PUBLIC KEY", bytes.fromhex("30593013") + rng.randbytes(87))[0])
    yield case("wireguard-peer", "[Peer]", f"PublicKey = {b64(32)}")
    yield case("contract-address", f'const tokenAddress = "0x{draw(40, HEX)}";')
    yield case("data-uri", f'<img src="data:image/png;base64,iVBORw0KGgo{b64(60)}">')
    yield case("document-url", f"https://docs.example.com/document/d/{draw(44, URLSAFE)}/edit?usp=sharing")
    yield case(
        "urls-without-password", "ssh://git@git.internal:2222/auth.git", "redis://cache.internal:6379/0"
    )

    # Prose and messages
    yield case("prose-password-is", "My password is definitely correct, but the token is expired.")
    yield case("prose-storage", "The password is bcrypt-hashed and the API key is base64-encoded.")
    yield case("prose-support", "To reset your password: open Settings, then choose Security.")
    yield case("prose-bearer", "The API uses Bearer authentication; Basic authentication was removed.")
    yield case("docstring", "Args:", "    password: Plaintext password to check.", "    token: Optional OTP.")
    yield case("error-login", "Access denied for user 'app'@'web.internal' (using password: YES)")
    yield case("error-parser", "SyntaxError: Unexpected token: 'export_default'")
    yield case("test-output", "tests/test_auth.py::test_password_reset_token_v2 PASSED", "PASS: TestLogin2FA")

    # Tokenizers and language models
    yield case("llm-usage", '{"max_tokens": 4096, "input_tokens": 18234567, "output_tokens": 912}')
    yield case("special-tokens", 'eos_token = "<|endoftext|>"', "tokenizer.pad_token = tokenizer.eos_token")
    yield case("tokenizer-name", 'tokenizer = "cl100k_base"', "next_token = logits[:, -1].argmax(dim=-1)")
    yield case("lexer", 'Token(kind="IDENTIFIER", token="calculateTotal")')
    yield case("sk-names", '<div class="sk-toggleable__label-arrow" id="sk-container-id-12"></div>')
