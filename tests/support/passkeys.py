"""A passkey in software, which can also make the signatures that no browser would."""

import hashlib
import json
import os
from dataclasses import dataclass

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, utils
from fido2.cose import ES256
from fido2.utils import websafe_decode, websafe_encode
from fido2.webauthn import AttestationObject, AttestedCredentialData, AuthenticatorData
from msgspec import to_builtins

from council.crypto import public_keys, sshsig
from council.crypto.ssh import encode_strings
from council.git import commits
from council.protocol import replay
from council.protocol.record_paths import get_entry_path
from council.record import commit_writer
from council.services.members import add_passkey
from council.services.transaction import build_pending_entry
from council.signing.passkeys import Assertion, encode_public_key

PRESENT, VERIFIED, HAS_CREDENTIAL_DATA, HAS_EXTENSIONS = 0x01, 0x04, 0x40, 0x80
KEY_TYPE = b"sk-ecdsa-sha2-nistp256@openssh.com"


@dataclass
class AssertionFields:
    origin: str = "http://localhost:8042"
    flags: int = PRESENT | VERIFIED
    type: str = "webauthn.get"
    is_cross_origin: bool = False
    extensions: bytes = b""
    relying_party: str = ""

    def encode_client_data(self, challenge):
        members = {"type": self.type, "challenge": websafe_encode(challenge)}
        members |= {"origin": self.origin, "crossOrigin": self.is_cross_origin}
        return json.dumps(members, separators=(",", ":")).encode()


class SoftwarePasskey:
    """The keyword arguments `fields` of each method are those of `AssertionFields`."""

    def __init__(self, relying_party="localhost"):
        self.relying_party, self.credential = relying_party, websafe_encode(os.urandom(16))
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._cose_key = ES256.from_cryptography_key(self._key.public_key())
        self.public = encode_public_key(self._cose_key[-2], self._cose_key[-3], relying_party)
        self.fingerprint = public_keys.compute_fingerprint(self.public)

    def add_to_roster(self, team, member="owner"):
        add_passkey(team.owner, member, self.public, self.credential)
        return self

    def create_assertion(self, challenge, **fields):
        options = AssertionFields(**fields)
        client_data = options.encode_client_data(challenge)
        return self._sign_client_data(client_data, options)

    def answer_challenge(self, reply, challenge=None, **fields):
        """Return the request body that answers the server's `reply`, as the page's script does."""
        challenge = challenge or websafe_decode(reply["options"]["challenge"])
        assertion = to_builtins(self.create_assertion(challenge, **fields))
        return {"token": reply["token"], "credential": self.credential, "assertion": assertion}

    def create_credential(self, options, origin, flags=PRESENT | VERIFIED):
        """Return the registration response for the creation `options`."""
        data = AuthenticatorData.create(
            hashlib.sha256(self.relying_party.encode()).digest(),
            flags | HAS_CREDENTIAL_DATA,
            0,
            AttestedCredentialData.create(
                bytes(16), websafe_decode(self.credential), self._cose_key
            ),
        )
        fields = AssertionFields(origin, type="webauthn.create")
        client_data = fields.encode_client_data(websafe_decode(options["challenge"]))
        response = {
            "clientDataJSON": websafe_encode(client_data),
            "attestationObject": websafe_encode(AttestationObject.create("none", data, {})),
        }
        return {"id": self.credential, "rawId": self.credential, "response": response}

    def sign_payload(self, payload, challenge=None, is_webauthn=True, **fields):
        """Return an armored signature. Without `is_webauthn`, it is in a security key's form."""
        options = AssertionFields(**fields)

        def sign_message(message):
            client_data = options.encode_client_data(challenge or message)
            assertion = self._sign_client_data(client_data if is_webauthn else message, options)
            numbers = utils.decode_dss_signature(assertion.signature)
            value = encode_strings(*(n.to_bytes(n.bit_length() // 8 + 1) for n in numbers))
            flags_and_counter = assertion.authenticator_data[32:37]
            if not is_webauthn:
                return encode_strings(KEY_TYPE, value) + flags_and_counter
            trailer = encode_strings(options.origin.encode(), client_data, options.extensions)
            return encode_strings(b"webauthn-" + KEY_TYPE, value) + flags_and_counter + trailer

        blob = public_keys.read_ssh_key(self.public).blob
        return sshsig.create_signature(payload, blob, sign_message)

    def write_entry(self, team, entry, by="owner", **fields):
        """Commit `entry` on the record, without checking the signature, and return the commit."""
        council, now = team.get_member(by), team.get_current_time()
        council.get_state(fetch=True)
        replayed, trees = council.record.replayed.fork_branch(), council.record.trees
        pending, state = build_pending_entry(entry, replayed.state.id, by, now), replayed.state
        path = get_entry_path(state.get_series_length("log"), pending.id, entry.kind)
        evaluation = replay.evaluate_entry(state, entry, pending.file, self.fingerprint)
        replay.append_entry(state, evaluation)
        files = {path: pending.file} | commit_writer.compute_view_fixes(trees, replayed)
        blobs = {path: trees.write_blob(content) for path, content in files.items()}
        signer = _PayloadSigner(self, fields)
        tree, author = trees.update_tree(replayed.tree, blobs), commits.format_identity(by)
        commit = commits.write_commit(council.repo, tree, [replayed.head], author, now, "E", signer)
        team.set_branch("council", commit, by)
        return commit

    def _sign_client_data(self, client_data, options):
        data = hashlib.sha256((options.relying_party or self.relying_party).encode()).digest()
        data += bytes([options.flags]) + (7).to_bytes(4) + options.extensions
        message = data + hashlib.sha256(client_data).digest()
        return Assertion(data, client_data, self._key.sign(message, ec.ECDSA(hashes.SHA256())))


@dataclass
class _PayloadSigner:
    passkey: SoftwarePasskey
    fields: dict

    def sign_payload(self, payload):
        return self.passkey.sign_payload(payload, **self.fields)
