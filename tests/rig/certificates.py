"""Certificates of an authority that exists only for a test."""

from datetime import UTC, datetime

import trustme


class Authority:
    def __init__(self, folder):
        folder.mkdir()
        self._folder, self._authority = folder, trustme.CA()
        self.file = str(folder / "authority.pem")
        self._authority.cert_pem.write_to_path(self.file)

    def issue(self, name, host="127.0.0.1", expired=False):
        """A `tls` setting."""
        past = {
            "not_before": datetime(2020, 1, 1, tzinfo=UTC),
            "not_after": datetime(2021, 1, 1, tzinfo=UTC),
        }
        made = self._authority.issue_cert(
            host, key_type=trustme.KeyType.RSA, **past if expired else {}
        )
        certificate, key = (str(self._folder / f"{name}.{ending}") for ending in ("crt", "key"))
        made.cert_chain_pems[0].write_to_path(certificate)
        made.private_key_pem.write_to_path(key)
        return {"certificate": certificate, "key": key, "trust": self.file}
