"""GitHub's published OpenAPI descriptions and GraphQL schema, which validate the GitHub stub."""

import json
import re
from functools import cache

import graphql
import jsonschema

from stubs.requirements import find_package_file

DEFAULTS_BY_TYPE = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}
DEFAULTS_BY_FORMAT = {"date-time": "2020-01-01T00:00:00Z", "uri": "https://example.invalid/"}


def _allow_null(schema):
    """Convert OpenAPI 3.0's `nullable` to JSON Schema's `null` type."""
    return {"anyOf": [{"type": "null"}, schema]} if schema.pop("nullable", None) is True else schema


class OpenApiDescription:
    def __init__(self, name):
        text = find_package_file(f"@octokit/openapi/generated/{name}.json").read_text()
        self.root = json.loads(text, object_hook=_allow_null)
        self.validator = jsonschema.Draft4Validator(self.root)

    def resolve_ref(self, node):
        while "$ref" in node:
            _, *names = node["$ref"].split("/")
            node = self.root
            for name in names:
                node = node[name]
        return node

    def check_request(self, method, template, path, query, body):
        """Assert that the parameters and `body` match the operation's schema."""
        operation = self.root["paths"][template][method.lower()]
        declared = {p["name"]: p for p in map(self.resolve_ref, operation.get("parameters", []))}
        for name, value in (path | query).items():
            assert name in declared, f"{template} has no parameter {name}"
            schema = self.resolve_ref(declared[name]["schema"])
            is_json = schema.get("type") in ("integer", "boolean")
            self._validate_value(json.loads(value) if is_json else value, schema)
        request_body = self.resolve_ref(operation.get("requestBody", {}))
        if body is None:
            assert not request_body.get("required"), f"{template} needs a body"
            return
        schema = self.resolve_ref(request_body["content"]["application/json"]["schema"])
        self._validate_value(body, schema)
        # The description allows any extra field, and GitHub would ignore a misspelt one.
        known_fields = schema.get("anyOf", [schema])[-1]["properties"]
        assert set(body) <= set(known_fields), (
            f"{template} has no field {set(body) - set(known_fields)}"
        )

    def build_response(self, method, template, status_code, fields):
        """Return `fields` with defaults for the other required fields, after validating it."""
        responses = self.root["paths"][template][method.lower()]["responses"]
        if (
            status_code >= 400 and str(status_code) not in responses
        ):  # Most operations list only some errors.
            schema = {"$ref": "#/components/schemas/basic-error"}
        elif "content" in (response := self.resolve_ref(responses[str(status_code)])):
            schema = response["content"]["application/json"]["schema"]
        else:
            assert fields is None or status_code >= 400
            return None
        body = self._fill_required(schema, fields)
        self._validate_value(body, schema)
        return body

    def _validate_value(self, value, schema):
        error = jsonschema.exceptions.best_match(
            self.validator.evolve(schema=schema).iter_errors(value)
        )
        assert error is None, f"{error.json_path}: {error.message}"

    def _fill_required(self, schema, given=...):
        schema = self.resolve_ref(schema)
        if schema.get("anyOf", [None])[0] == {"type": "null"}:
            return None if given in (..., None) else self._fill_required(schema["anyOf"][1], given)
        if isinstance(given, list):
            return [self._fill_required(schema["items"], item) for item in given]
        if "properties" in schema:
            given = {} if given is ... else given
            names = {*schema.get("required", []), *given}
            return {
                n: self._fill_required(schema["properties"][n], given.get(n, ...)) for n in names
            }
        if given is not ...:
            return given
        default = DEFAULTS_BY_FORMAT.get(
            schema.get("format"), DEFAULTS_BY_TYPE.get(schema.get("type"), {})
        )
        return schema.get("enum", [default])[0]


@cache
def load_description(name="api.github.com"):
    return OpenApiDescription(name)


@cache
def compile_path_pattern(template):
    """Return a regular expression for the path `template`. Only `ref` may contain a slash."""
    named = template.replace("matching-refs/{ref}", "matching-refs/(?P<ref>.+)")
    return re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", named))


@cache
def load_graphql_schema():
    introspection = json.loads(find_package_file("@octokit/graphql-schema/schema.json").read_text())
    return graphql.build_client_schema(introspection.get("data", introspection), assume_valid=True)


@cache
def _parse_query(query):
    document = graphql.parse(query)
    errors = graphql.validate(load_graphql_schema(), document)
    assert not errors, errors
    return document


def execute_query(query, variables, root):
    """Return the result of `query`. Execution also validates the variables and result types."""
    result = graphql.execute_sync(
        load_graphql_schema(), _parse_query(query), root, variable_values=variables
    )
    assert not result.errors, result.errors
    return result.formatted
