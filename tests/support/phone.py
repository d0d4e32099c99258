"""A Chromium tab of a phone's size, with a virtual authenticator."""

import json
import subprocess
import sys

from playwright.sync_api import expect


class Phone:
    """`signature_count` counts the assertions that the authenticator has made."""

    def __init__(self, browser, **options):
        viewport = {"width": 390, "height": 844}
        self.page = browser.new_page(viewport=viewport, is_mobile=True, has_touch=True, **options)
        self.signature_count, self.errors = 0, []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self._devtools = self.page.context.new_cdp_session(self.page)
        self._devtools.on("WebAuthn.credentialAsserted", self._count_signature)
        self._devtools.send("WebAuthn.enable")
        features = dict.fromkeys(("hasResidentKey", "hasUserVerification", "isUserVerified"), True)
        self._authenticator = self._devtools.send(
            "WebAuthn.addVirtualAuthenticator",
            {"options": {"protocol": "ctap2", "transport": "internal", **features}},
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.context.close()
        assert self.errors == []

    def _count_signature(self, _):
        self.signature_count += 1

    def set_user_verified(self, is_verified):
        arguments = self._authenticator | {"isUserVerified": is_verified}
        self._devtools.send("WebAuthn.setUserVerified", arguments)

    def tap_button(self, label):
        self.page.get_by_role("button", name=label, exact=True).tap()

    def expect_status(self, text):
        expect(self.page.locator("#passkey-status")).to_contain_text(text)

    def enrol_passkey(self, team, *options, inspect_page=lambda: None):
        """Run `council key add --passkey` as the owner, and follow the link that it prints."""
        command = [sys.executable, "-m", "council", "key", "add", "--passkey", *map(str, options)]
        command += ["--as", "owner", "--key", team.owner_key, "--json"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(command, cwd=team.owner.repo.root, text=True, **pipes) as process:
            try:
                assert "Open this link" in process.stderr.readline()
                self.page.goto(process.stderr.readline().strip())
                inspect_page()
                self.tap_button("Create the passkey")
                self.expect_status("SHA256:")
                fingerprint = self.page.locator("#passkey-status").inner_text().split()[-1]
                assert fingerprint in json.load(process.stdout)["notes"][0]
            finally:
                process.kill()
