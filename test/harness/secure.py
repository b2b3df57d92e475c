"""A Kafka broker with every kind of authentication, and with ACLs."""

from collections.abc import Sequence

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from harness.certificates import make_identity
from harness.cluster import TIMEOUT
from harness.kafka import Kafka, Security, finish
from harness.oidc import AUDIENCE, TokenEndpoint
from harness.process import wait_until

PASSWORDS = {"alice": "alice-s3cret", "bob": "bob-s3cret"}
"""Alice may do anything, and Bob only what `allow` has granted."""

LISTENERS = {"TLS": "SSL", "MTLS": "SSL", "SASL": "SASL_SSL"}
SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")
SECURITY = "org.apache.kafka.common.security"


class SecureKafka(Kafka):
    """`bootstrap_servers` is open to all, to set tests up; `login` gives the other ways in."""

    passwords = PASSWORDS
    oidc: TokenEndpoint | None = None

    def _set_up_security(self) -> Security:
        self.authority = make_identity(self.folder, "authority")
        self.identities = {
            name: make_identity(self.folder, name, self.authority)
            for name in ("broker", *PASSWORDS)
        }
        self.oidc = TokenEndpoint(self.folder, PASSWORDS)
        broker = self.identities["broker"]
        keystore = self.folder / "keystore.pem"
        keystore.write_text(broker.key.read_text() + broker.certificate.read_text())
        users = " ".join(f'user_{user}="{password}"' for user, password in PASSWORDS.items())
        login_modules = {
            "PLAIN": f"plain.PlainLoginModule required {users}",
            **dict.fromkeys(SCRAM, "scram.ScramLoginModule required"),
            "OAUTHBEARER": "oauthbearer.OAuthBearerLoginModule required"
            ' unsecuredLoginStringClaim_sub="broker"',
        }
        sasl = "listener.name.sasl"
        return Security(
            {
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users": "User:ANONYMOUS;User:alice",
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": keystore,
                "ssl.truststore.type": "PEM",
                "ssl.truststore.location": self.authority.certificate,
                "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
                "listener.name.mtls.ssl.client.auth": "required",
                "sasl.enabled.mechanisms": ",".join(login_modules),
                **{
                    f"{sasl}.{mechanism.lower()}.sasl.jaas.config": f"{SECURITY}.{module};"
                    for mechanism, module in login_modules.items()
                },
                f"{sasl}.oauthbearer.sasl.server.callback.handler.class": (
                    f"{SECURITY}.oauthbearer.OAuthBearerValidatorCallbackHandler"
                ),
                "sasl.oauthbearer.jwks.endpoint.url": self.oidc.key_set_url,
                "sasl.oauthbearer.expected.audience": AUDIENCE,
            },
            LISTENERS,
            [f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={self.oidc.key_set_url}"],
            [
                f"--add-scram={scram}=[name={user},password={password}]"
                for scram in SCRAM
                for user, password in PASSWORDS.items()
            ],
        )

    def stop(self) -> None:
        super().stop()
        if self.oidc:
            self.oidc.stop()

    def login(self, method: str, user: str = "alice") -> dict[str, str]:
        """The librdkafka properties, with underscores, that connect by `method`.

        That is TLS, MTLS, PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER.
        """
        assert self.oidc
        listener = method if method in LISTENERS else "SASL"
        properties = {
            "bootstrap_servers": self.brokers[1].addresses[listener],
            "security_protocol": LISTENERS[listener],
            "ssl_ca_pem": self.authority.certificate.read_text(),
        }
        if method == "MTLS":
            properties["ssl_certificate_pem"] = self.identities[user].certificate.read_text()
            properties["ssl_key_pem"] = self.identities[user].key.read_text()
        elif method == "OAUTHBEARER":
            properties["sasl_mechanism"] = method
            properties["sasl_oauthbearer_method"] = "oidc"
            properties["sasl_oauthbearer_token_endpoint_url"] = self.oidc.url
            properties["sasl_oauthbearer_client_id"] = user
            properties["sasl_oauthbearer_client_secret"] = PASSWORDS[user]
        elif method != "TLS":
            properties["sasl_mechanism"] = method
            properties["sasl_username"] = user
            properties["sasl_password"] = PASSWORDS[user]
        return properties

    def allow(self, user: str, operations: Sequence[str], name: str, kind: str = "TOPIC") -> None:
        """Grants operations, such as READ and DESCRIBE, on a TOPIC or a GROUP."""
        for operation in operations:
            acl = (
                ResourceType[kind],
                name,
                ResourcePatternType.LITERAL,
                f"User:{user}",
                "*",
                AclOperation[operation],
                AclPermissionType.ALLOW,
            )
            finish(self.admin.create_acls([AclBinding(*acl)]))
            self._wait_for_acl(AclBindingFilter(*acl))

    def _wait_for_acl(self, acl: AclBindingFilter) -> None:
        wait_until(lambda: self.admin.describe_acls(acl).result(TIMEOUT), TIMEOUT, f"{acl}")
