"""`powsmith salt`: a command for each way of making an address."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from powsmith.cli.options import open_engine, option, print_json
from powsmith.cli.progress import ticking
from powsmith.cli.salt_options import CONTRACT, PATTERN, CastDisplay, Code, Pattern, Run, with_groups
from powsmith.errors import PowsmithError

if TYPE_CHECKING:
    from powsmith import salts

app = typer.Typer()
commands = typer.Typer(
    no_args_is_help=True, help="Find a salt that gives a contract the address that you want."
)
app.add_typer(commands, name="salt")

Factory = Annotated[str, option("ADDRESS", "The factory.", "--deployer", "-d", subject=CONTRACT)]
Caller = Annotated[
    str | None,
    option("ADDRESS", "Start the salt with this address, for a factory that checks it.", subject=CONTRACT),
]


def _search(
    goal: "salts.Goal[salts.Found] | salts.Goal[salts.Master] | salts.Goal[salts.Account]",
    run: Run,
    best: bool = False,
) -> None:
    from powsmith.cli.salt_output import recorder
    from powsmith.cli.salt_progress import Progress

    if run.no_random and run.seed is not None:
        raise ValueError("give --seed or --no-random, not both")
    count = run.how_many or (None if best else 1)
    seed = 0 if run.no_random else run.seed
    record = recorder(run.output, run.as_json)
    with open_engine(run.device, run.threads or None) as engine:
        stream = goal.stream(count, best=best, timeout=run.time_limit, seed=seed, device=engine)
        progress = Progress(engine, stream.expected, None if best else count)
        with nullcontext() if run.quiet else ticking(engine, progress.tick):
            for found in stream:
                record(found._asdict())
                progress.note(found[0], stream.expected)
    if progress.found < (1 if best else count or 1):
        raise PowsmithError(progress.shortfall())


def _contract(
    goal: "Callable[..., salts.Goal[salts.Found]]", address: Callable[[str], str], pattern: Pattern, run: Run
) -> None:
    wanted = pattern.arguments()
    if pattern.salt is None:
        if not pattern.best and not wanted.keys() - {"case_sensitive"}:
            raise ValueError(
                "say what the address should look like: --starts-with, --ends-with, --matching, "
                "--hook-flags, --leading-zeros, --zero-bytes or --best"
            )
        _search(goal(**wanted), run, pattern.best)
    elif wanted or pattern.best or run.how_many or run.output:
        raise ValueError(
            "--salt only prints an address: give no pattern, --best, --count or --output with it"
        )
    elif run.as_json:
        print_json({"address": address(pattern.salt), "salt": "0x" + pattern.salt.strip()[-64:].lower()})
    else:
        print(address(pattern.salt))


@commands.command(
    epilog="powsmith salt create2 -i out/Token.sol/Token.json --starts-with c0de\n"
    "powsmith salt create2 -i out/Hook.sol/Hook.json --constructor-args $ARGS --hook-flags beforeSwap\n"
    "powsmith salt create2 --init-code-hash $HASH --zero-bytes 3 --best --time-limit 10m"
)
@with_groups
def create2(
    *,
    code: Code,
    deployer: Annotated[
        str | None,
        option(
            "ADDRESS", "The factory. Default: Foundry's, 0x4e59...956C.", "--deployer", "-d", subject=CONTRACT
        ),
    ] = None,
    caller: Caller = None,
    pattern: Pattern,
    run: Run,
    _: CastDisplay,
) -> None:
    """CREATE2, with the options of `cast create2`."""
    from powsmith import salts

    given = code.arguments(deployer=salts.DEFAULT_DEPLOYER if deployer is None else deployer)
    _contract(
        partial(salts.create2, caller=caller, **given), partial(salts.create2_address, **given), pattern, run
    )


@commands.command(epilog="powsmith salt create3 -d $FACTORY --hashed-caller $ME --starts-with c0de")
@with_groups
def create3(
    *,
    deployer: Factory,
    caller: Caller = None,
    hashed_caller: Annotated[
        str | None,
        option("ADDRESS", "The caller, for a factory that hashes it into the salt.", subject=CONTRACT),
    ] = None,
    pattern: Pattern,
    run: Run,
) -> None:
    """CREATE3, where the address does not depend on the code."""
    from powsmith import salts

    _contract(
        partial(salts.create3, deployer=deployer, caller=caller, hashed_caller=hashed_caller),
        partial(salts.create3_address, deployer=deployer, hashed_caller=hashed_caller),
        pattern,
        run,
    )


@commands.command(epilog="powsmith salt createx --caller $ME --leading-zeros 3")
@with_groups
def createx(
    *,
    code: Code,
    caller: Annotated[
        str | None, option("ADDRESS", "Only this account gets the address.", subject=CONTRACT)
    ] = None,
    chain_id: Annotated[int | None, option("N", "It gets it only on this chain.", subject=CONTRACT)] = None,
    pattern: Pattern,
    run: Run,
) -> None:
    """CreateX: deployCreate2 if code is given, else deployCreate3."""
    from powsmith import salts

    given = code.arguments(caller=caller, chain_id=chain_id)
    _contract(partial(salts.createx, **given), partial(salts.createx_address, **given), pattern, run)


@commands.command(epilog="powsmith salt safe -d $FACTORY --init-code-hash $HASH --initializer $SETUP -s 5afe")
@with_groups
def safe(
    *,
    deployer: Factory,
    initializer: Annotated[str, option("HEX", "The encoded call to `setup`.", subject=CONTRACT)],
    code: Code,
    chain_id: Annotated[
        int | None, option("N", "Only for createChainSpecificProxyWithNonce.", subject=CONTRACT)
    ] = None,
    pattern: Pattern,
    run: Run,
) -> None:
    """A saltNonce for Safe's factory. The code is the proxy's, and its argument the singleton."""
    from powsmith import salts

    given = code.arguments(deployer=deployer, initializer=initializer, chain_id=chain_id)
    _contract(partial(salts.safe, **given), partial(salts.safe_address, **given), pattern, run)


@commands.command(epilog="powsmith salt tempo 0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266")
@with_groups
def tempo(
    *, address: Annotated[str, typer.Argument(metavar="ADDRESS", help="The master.")], run: Run
) -> None:
    """The work that registers a master of Tempo's virtual addresses."""
    from powsmith import salts

    _search(salts.tempo(address), run)


@commands.command(epilog="powsmith salt solana --base $ME --owner $PROGRAM --ends-with pump --ignore-case")
@with_groups
def solana(
    *,
    base: Annotated[str, option("KEY", "The public key that will sign.", subject="The account")],
    owner: Annotated[str, option("KEY", "The program that will own it.", subject="The account")],
    starts_with: Annotated[
        str | None, option("TEXT", "Its first characters.", "--starts-with", "-s", subject=PATTERN)
    ] = None,
    ends_with: Annotated[
        str | None, option("TEXT", "Its last characters.", "--ends-with", "-e", subject=PATTERN)
    ] = None,
    ignore_case: Annotated[
        bool, option(None, "Letters in either case.", "--ignore-case", subject=PATTERN)
    ] = False,
    run: Run,
) -> None:
    """A seed for Solana's create_with_seed."""
    from powsmith import salts

    if starts_with is None and ends_with is None:
        raise ValueError("say what the address should look like: --starts-with or --ends-with")
    goal = salts.solana(
        base=base, owner=owner, starts_with=starts_with, ends_with=ends_with, ignore_case=ignore_case
    )
    _search(goal, run)
