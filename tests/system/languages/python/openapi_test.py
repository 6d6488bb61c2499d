"""The OpenAPI files against a live daemon, by schemathesis."""

import sys

from business import WithBusiness, principal
from rig import SOURCE

# A request that fits the schema may still name no quota or plan, so it need not be granted.
CHECKS = ("not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,"
          "response_schema_conformance,negative_data_rejection,ignored_auth")


class OpenApi(WithBusiness):
    # So that the names that it makes up are granted.
    config = """quota = [{name = "*", limit = "1T"}, {name = "*/*", limit = "1T"}]
                plan = [{name = "pro"}]
                http = {port = 0}
                """ + principal("operator", 'scopes = ["operate", "reserve"]\n'
                                            'tenants = ["*"]\nquotas = ["*"]')
    max_quotas = 10_000

    def check(self, file: str) -> None:
        hold = self.client.reserve("tokens/x", 1000, ttl=600).detach()
        # A header that a route does not know is no error.
        (self.folder / "schemathesis.toml").write_text(
            f'generation.allow-extra-parameters = false\nparameters.id = "{hold}"\n')
        self.output_of(sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()",
                       "run", SOURCE / "docs" / file, "--url", self.ask("status")["http"],
                       "--checks", CHECKS, "--header", "Authorization: Bearer operator", "--seed", "1",
                       "--phases", "examples,coverage,fuzzing", "--max-examples", "15",
                       "--suppress-health-check", "all")

    def test_the_routes_for_quotas(self) -> None:
        self.check("openapi.json")

    def test_the_routes_for_operators(self) -> None:
        self.check("openapi-operate.json")
