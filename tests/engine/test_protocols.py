"""The Protocols describe the interface that the claims use. mypy checks the types, in protocol_conformance.py."""

import fnocheck
from fnocheck.properties.engine.interface import (
    BATCH_METHODS,
    OPTIONAL_CAPABILITIES,
    PRIMARY_METHODS,
    Declarations,
    get_declarations,
    uses_public_protocol,
)

METHOD_NAMES = {
    member
    for name in fnocheck.__all__
    if name.startswith("Supports")
    for member in vars(getattr(fnocheck, name))
    if not member.startswith("_")
}
ATTRIBUTE_NAMES = set(fnocheck.SubjectDeclarations.__annotations__)


def test_protocol_members_equal_names_in_needs():
    needed_names = {name for claim in fnocheck.CLAIMS.values() if uses_public_protocol(claim) for name in claim.needs}
    assert needed_names == {*PRIMARY_METHODS, *OPTIONAL_CAPABILITIES}
    names_used_if_present = {*BATCH_METHODS, "apply_batch", "configured", "dtypes"}
    assert needed_names - ATTRIBUTE_NAMES == METHOD_NAMES - names_used_if_present
    assert names_used_if_present <= METHOD_NAMES


def test_inherited_declarations_equal_defaults():
    class InheritingSubject(fnocheck.SubjectDeclarations):
        pass

    assert Declarations.model_fields.keys() <= ATTRIBUTE_NAMES
    assert get_declarations(InheritingSubject()) == Declarations()
