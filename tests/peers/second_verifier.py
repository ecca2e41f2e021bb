"""Checks a signed ballot with other people's code: OpenSSH, and the `webauthn` package.

As a program: second_verifier.py RECEIPT POLICY prints each voter whose signature holds.
"""

import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import cbor2
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_der_public_key
from webauthn import base64url_to_bytes, verify_authentication_response
from webauthn.helpers.exceptions import InvalidAuthenticationResponse


def canonical(value):
    """RFC 8785, for values with no exponent in a number and only ASCII in keys."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def ssh_accepts(statement, armoured, lines):
    with tempfile.TemporaryDirectory() as folder:
        signers, signature = Path(folder, "signers"), Path(folder, "signature")
        own = (line for line in lines if not line.startswith("passkey "))
        signers.write_text("".join(f"voter {line}\n" for line in own))
        signature.write_text(armoured)
        command = ["ssh-keygen", "-Y", "verify", "-n", "macp-mcp-vote", "-I", "voter"]
        command += ["-f", signers, "-s", signature]
        ran = subprocess.run(
            command, input=statement.encode(), capture_output=True, check=False
        )
        return ran.returncode == 0


def cose_key(spki):
    key = load_der_public_key(base64url_to_bytes(spki))
    if isinstance(key, ec.EllipticCurvePublicKey):
        point = key.public_numbers()
        x, y = (part.to_bytes(32, "big") for part in (point.x, point.y))
        return cbor2.dumps({1: 2, 3: -7, -1: 1, -2: x, -3: y})
    if isinstance(key, rsa.RSAPublicKey):
        numbers = key.public_numbers()
        n, e = (
            numbers.n.to_bytes(key.key_size // 8, "big"),
            numbers.e.to_bytes(3, "big"),
        )
        return cbor2.dumps({1: 3, 3: -257, -1: n, -2: e})
    return cbor2.dumps({1: 1, 3: -8, -1: 6, -2: key.public_bytes_raw()})


def webauthn_accepts(statement, assertion, lines):
    own_id = assertion["credential_id"]
    response = {
        "clientDataJSON": assertion["client_data_json"],
        "authenticatorData": assertion["authenticator_data"],
        "signature": assertion["signature"],
    }
    for _, origin, _, spki in (line.split() for line in lines if f" {own_id} " in line):
        try:
            return verify_authentication_response(
                credential={
                    "id": own_id,
                    "rawId": own_id,
                    "type": "public-key",
                    "response": response,
                },
                expected_challenge=hashlib.sha256(statement.encode()).digest(),
                expected_rp_id=urlsplit(origin).hostname,
                expected_origin=origin,
                credential_public_key=cose_key(spki),
                credential_current_sign_count=0,
                require_user_verification=True,
            ).user_verified
        except InvalidAuthenticationResponse:
            continue
    return False


def accepts(statement, signature, lines):
    if "ssh" in signature:
        return ssh_accepts(statement, signature["ssh"], lines)
    return "passkey" in signature and webauthn_accepts(
        statement, signature["passkey"], lines
    )


def signers(receipt, policy):
    """The statement is built as docs/signing.md says."""
    call = hashlib.sha256(canonical(receipt["call"]).encode()).hexdigest()
    for ballot in receipt["ballots"]:
        signature = ballot.get("signature", {})
        statement = {
            "format": "macp-mcp-vote/1",
            "session_id": receipt["receipt"]["session_id"],
            "context_id": f"sha256:{call}",
            "expires_at_unix_ms": signature.get("expires_at_unix_ms"),
            **{
                key: ballot[key]
                for key in ("voter", "vote", "reason", "permit")
                if key in ballot
            },
        }
        if accepts(
            canonical(statement),
            signature,
            policy["approvers"][ballot["voter"]]["keys"],
        ):
            yield ballot["voter"]


if __name__ == "__main__":
    print(*signers(*(json.loads(Path(name).read_text()) for name in sys.argv[1:])))
