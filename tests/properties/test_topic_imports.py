"""Topics may share helpers, but no topic imports a module of another topic that defines claims."""

import importlib
import pkgutil

import grimp
import pytest

from fnocheck import CLAIMS, Claim

TOPICS = sorted({claim_id.partition(".")[0] for claim_id in CLAIMS})


def list_claim_modules(topic):
    package = importlib.import_module(f"fnocheck.properties.{topic}")
    names = [module.name for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")]
    return [
        name
        for name in names
        if any(isinstance(value, Claim) for value in vars(importlib.import_module(name)).values())
    ]


@pytest.fixture(scope="module")
def import_graph():
    return grimp.build_graph("fnocheck", cache_dir=None)


@pytest.mark.parametrize("topic", TOPICS)
def test_no_other_topic_imports_the_claims_directly_or_indirectly(topic, import_graph):
    claim_modules = list_claim_modules(topic)
    assert claim_modules
    other_topics = tuple(f"fnocheck.properties.{name}." for name in TOPICS if name != topic)
    forbidden_imports = [
        (importer, module)
        for module in claim_modules
        for importer in import_graph.find_downstream_modules(module)
        if importer.startswith(other_topics)
    ]
    assert forbidden_imports == []
