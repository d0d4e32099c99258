"""The secret check, in both directions: a false refusal can block an objection."""

import json
import time
from pathlib import Path

import pytest

from council.errors import BadInput
from council.protocol.secrets import REDACTION_MARKER, redact_secrets, refuse_secrets
from council.views.escaping import format_blockquote

ROOT = Path(__file__).parents[2]
VALUE = "q7Zt2mVx9Lw4"
SECRETS = [
    *(
        (template, VALUE)
        for template in (
            "DATABASE_URL=postgres://app:@@@db.internal:5432/orders",
            "redis://:@@@cache/0",
            "smtp://me@mail.test:@@@mail.test",
            "Authorization: Bearer @@",
            '{"Authorization": "Basic @@"}',
            "APP_SECRET=@@",
            "export APP_SECRET_KEY_BASE='@@'",
            "Set STRIPE_TOKEN=@@ and restart.",
            "PGPASSWORD=@@ psql",
            "DB_PASS=@@",
            "API_KEY = @@",
            "aws_secret_access_key = @@",
            "db:\n  password: @@\n  port: 1",
            "  - token: @@ # production",
            "client_secret: '@@'",
            "X-Api-Key: @@",
            '{"apiKey":"@@","id":1}',
            '{"accessToken": "@@"}',
            "https://api.test/v1?access_token=@@&page=2",
            "Server=db;Password=@@;Port=1",
            "--password=@@",
        )
    ),
    ("DB_PASSWORD=@@", "swordfish"),
    ("JWT_SECRET=@@", "supersecretvalue"),
    ("DB_PASSWORD=@@", "Tr0ub4dor&3"),
    ('{"password": "@@"}', "swordfish"),
    ("password: @@", "hunter2"),
    ("mysql://root:@@@db/x", "p@ss!word9"),
    ("Send bearer @@ with it.", VALUE * 2),
    ("Use @@ now.", "ghp_" + "a1" * 25),
    ("Use @@ now.", "eyJ" + "a" * 20 + ".eyJ" + "b" * 20 + "." + "c" * 43),
    ("@@\nThen this.", "-----BEGIN PRIVATE KEY-----\nMIIB\nabc=\n-----END PRIVATE KEY-----"),
    ("@@\nThen this.", "-----BEGIN RSA PRIVATE KEY-----\n" + "MIIB" * 16),
]
NON_SECRETS = r"""
DB_PASSWORD=$DB_PASSWORD
DB_PASSWORD="${PASSWORD_2:-none}"
API_KEY=$(cat key1.txt)
DB_PASSWORD=<password>
DB_PASSWORD=********
DB_PASSWORD=changeme
DB_PASSWORD=
API_KEY=your-api-key-here
OPENAI_API_KEY=sk-...
COUNCIL_TOKEN=GITHUB_TOKEN
POSTGRES_PASSWORD=postgres
MAX_TOKENS=100000
TOKEN_TTL=3600s
TOKEN_STORE=keychain
PASSWORD_HASHER=argon2id
DB_PASSWORD_FILE=/run/secrets/db1
SECRET_NAME=prod-db2a
TOKENIZER=cl100k_base
SECRET_KEY = os.environ["SECRET_KEY"]
SECRET_KEY=os.environ['KEY2']
API_KEY=settings_v2.api_key
token = secrets.token_urlsafe(24)
token = base64.b64encode(raw)
token = new_token_v2
password = password2
const apiKey = process.env.S3_KEY;
login(user, password=hashed_password)
secret: Ed25519PrivateKey
def sign(token: OAuth2Token, password: str | None) -> None:
token: ${{ secrets.GITHUB_TOKEN }}
GH_TOKEN: ${{secrets.X}}
password: "{{ vault_db1_password }}"
id-token: write
private_key: PKCS7PrivateKeyTypes,
Token: "#d0d0d0",
secret_key_len = curve25519_BYTES
password: required
{"password": "Enter your password", "token": "identifier", "api_key": null}
{"token_type": "bearer", "password": "string"}
postgres://user:password@localhost/db
postgres://app:${DB_PASSWORD}@db/x
postgres://app:<password>@db/x
postgres://app:***@db/x
f"postgres://{user}:{password}@{host}"
ssh://git@host.test:2222/team/repo@v2
http://localhost:8080?email=a@b.test
[http://localhost:8080](mailto:a@b.test)
Authorization: Bearer $TOKEN
Authorization: Bearer YOUR_ACCESS_TOKEN
Authorization: Bearer <token>
I am the bearer of bad news, and bearer authentication is RFC6750-compliant.
It logs the token: 487e9ea1
It leaks the password: src/oauth2client.py:42
The secret: nobody reviews this.
""".strip().splitlines()


def list_encodings(text):
    """Return `text` as a body, as a front matter value and as a quotation in a transcript."""
    return [text, json.dumps(text), format_blockquote(text)]


@pytest.mark.parametrize(("template", "secret"), SECRETS)
def test_a_secret_is_refused_without_being_repeated(template, secret):
    text = template.replace("@@", secret, 1)
    for encoded in (text, json.dumps(f"First line\n{text}")):
        with pytest.raises(BadInput) as raised:
            refuse_secrets(encoded.encode())
        assert raised.value.code == "secret" and secret not in str(raised.value)


@pytest.mark.parametrize(("template", "secret"), SECRETS)
def test_redaction_replaces_exactly_the_secret_and_passes_the_check(template, secret):
    redacted = redact_secrets(template.replace("@@", secret, 1))
    assert redacted == template.replace("@@", REDACTION_MARKER, 1)
    for encoded in list_encodings(redacted):
        refuse_secrets(encoded.encode())


@pytest.mark.parametrize("text", NON_SECRETS)
def test_prose_code_and_placeholders_pass(text):
    for encoded in list_encodings(text):
        refuse_secrets(encoded.encode())
        assert redact_secrets(encoded) == encoded


def test_councils_own_docs_templates_and_source_pass():
    suffixes = {".md", ".py", ".yml", ".yaml", ".html", ".ndjson"}
    paths = [ROOT / "README.md", *(ROOT / "docs").rglob("*"), *(ROOT / "council").rglob("*")]
    texts = {path: path.read_text("utf-8") for path in paths if path.suffix in suffixes}
    assert len(texts) > 100
    assert [path for path, text in texts.items() if redact_secrets(text) != text] == []


@pytest.mark.parametrize(
    "unit",
    [
        *(
            "token",
            "token=",
            "TOKEN=$a ",
            "secret_",
            "password: a.b.c.d1 ",
            "://",
            "://a:",
            "://a:@",
        ),
        *("bearer ", "bearer aaaaaaaa-", "eyJaaaaaaaaaaaa.", "sk-", "slack.com/services/T"),
        *("--BEGIN PRIVATE KEY ", "PuTTY-User-Key-File-2", "TOKEN=" + "a." * 99 + "^ "),
    ],
)
def test_redaction_is_linear_on_4_mb_of_hostile_input(unit):
    def measure_seconds(size):
        text, start = unit * (size // len(unit)), time.process_time()
        redact_secrets(text)
        return time.process_time() - start

    assert measure_seconds(4_000_000) < 16 * 4 * measure_seconds(250_000) + 0.5
