"""The commands that show claims without running them."""

import click
import cloup


@cloup.command("list")
@click.argument("patterns", nargs=-1, metavar="[PATTERN]...")
def list_claims(patterns: tuple[str, ...]) -> None:
    """List the id, kind and source of each claim.

    A PATTERN is a glob over claim ids, such as 'picard.*'.
    """
    from ..properties.registry import select_claims
    from ..reports import terminal

    terminal.show_claim_list(select_claims(patterns))


@cloup.command("explain")
@click.argument("claim_id", metavar="ID")
def explain_claim(claim_id: str) -> None:
    """Show a claim's statement, hypotheses and extremal cases."""
    from ..properties.registry import select_claims
    from ..reports import terminal

    for claim in select_claims([claim_id]):
        terminal.show_claim(claim)
