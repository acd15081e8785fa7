"""A mutant whose id is repeated would replace the earlier one in the registry, which then never runs."""

import inspect
from collections import Counter

import pytest

from fnocheck.properties import mutants


@pytest.mark.parametrize("registry_name", ["MUTANTS", "CONTROLS"])
def test_every_definition_is_registered_under_its_own_id(registry_name):
    modules = [module for _, module in inspect.getmembers(mutants, inspect.ismodule)]
    tables = [table for module in modules if isinstance(table := getattr(module, registry_name, None), tuple)]
    id_counts = Counter(mutant.id for table in tables for mutant in table)
    assert id_counts == dict.fromkeys(getattr(mutants, registry_name), 1)
