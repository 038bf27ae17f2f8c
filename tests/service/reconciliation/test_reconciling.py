"""Statements as people save them, against what the ledger says was done."""

import hashlib
import io
import sqlite3
import subprocess
import sys
import tempfile
import tracemalloc
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from zipfile import ZipFile

import pytest

from approvals import commands
from foureyes.errors import Refusal
from foureyes.service.actions.lifecycle import Act
from foureyes.service.inputs import validate
from foureyes.service.reconciliation import runs
from foureyes.service.reconciliation.money import read_amount
from foureyes.service.reconciliation.request import Reconciliation
from foureyes.service.reconciliation.workbook import Workbook
from ledger import codec
from tests.dashboard.people import Session, words
from tests.support.desk import Desk
from tests.support.pages import shell, snippets

POLICY = """
tools:
  refund_order:
    risk: low
    business_id: args.order_id
    duplicates: none
    labels: {region: args.region}
    mask: [args.card]
roles:
  support: {call: ["*"]}
  finance: {approve: ["*"], grants: [audit]}
  auditor: {grants: [audit]}
  east: {grants: [audit], where: {region: [east]}}
members:
  "agent:bot": [support]
  "user:mei": [finance]
  "user:audrey": [auditor]
  "user:edith": [east]
rollout:
  bot: {tier: low_risk}
"""
USUAL = {
    "tool": "refund_order",
    "match": ["refund_id=result.refund_id"],
    "compare": ["amount=args.amount"],
}
LONG = "50300807092026010412345678901"
CLEAN = f"refund_id,amount\n{LONG},1234.50\nR2,80\n"


class Books(Desk):
    def refund(self, refund_id, amount, outcome="succeeded", **more):
        arguments = {"order_id": "A1", "amount": Decimal(amount), "region": "east"} | more
        action = self.propose("refund_order", arguments, claim=True)
        result = refund_id if isinstance(refund_id, dict) else {"refund_id": refund_id}
        report = commands.Report(action["claim_id"], outcome, result)
        return self.do("agent:bot", Act(action["id"], report))

    def reconcile(self, statement, by="user:audrey", **options):
        with tempfile.TemporaryDirectory() as name:
            path = Path(name, "statement")
            path.write_bytes(statement.encode() if isinstance(statement, str) else statement)
            wanted = validate(Reconciliation, USUAL | options)
            run = runs.reconcile(self.service, self.caller(by), wanted, path, Path(name))
            return codec.loads(run.file.read_bytes())


def opened(site):
    site.apply(POLICY)
    books = Books(site)
    books.refund(LONG, "1234.5")
    books.refund("R2", "80")
    return books


@pytest.fixture
def books(desk):
    return opened(desk.site)


@pytest.fixture(scope="module")
def two_refunds(quiet_site):
    return opened(quiet_site("sqlite").for_tenant("two-refunds"))


def listed(result, kinds=(*runs.PROBLEMS, "unknown")):
    return {
        (kind, item["key"], item["why"], *filter(None, [item["offer"]]))
        for kind in kinds
        for item in result[kind]
    }


def workbook(*sheets):
    """A text is shared, as Excel writes it, and a `Decimal` is a number with just those digits."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    related = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    texts, names, links = [], "", ""

    def cell(place, value):
        if not isinstance(value, str):
            return "" if value is None else f'<c r="{place}"><v>{value}</v></c>'
        texts.append(f"<si><r><t>{value[:1]}</t></r><r><t>{value[1:]}</t></r></si>")
        return f'<c r="{place}" t="s"><v>{len(texts) - 1}</v></c>'

    with ZipFile(file := io.BytesIO(), "w") as archive:
        for n, rows in enumerate(sheets):
            names += f'<sheet name="S{n}" r:id="s{n}"/>'
            links += f'<Relationship Id="s{n}" Type="{related}/worksheet" Target="s{n}.xml"/>'
            data = "".join(
                f'<row r="{line}">{"".join(map(cell, (f"{c}{line}" for c in "ABC"), row))}</row>'
                for line, row in enumerate(rows, 1)
            )
            archive.writestr(
                f"xl/s{n}.xml", f"<worksheet {main}><sheetData>{data}</sheetData></worksheet>"
            )
        links += f'<Relationship Id="t" Type="{related}/sharedStrings" Target="/xl/t.xml"/>'
        archive.writestr("xl/t.xml", f"<sst {main}>{''.join(texts)}</sst>")
        archive.writestr(
            "xl/workbook.xml", f'<workbook {main} xmlns:r="{related}">{names}</workbook>'
        )
        archive.writestr(
            "xl/_rels/workbook.xml.rels", f'<Relationships xmlns="x">{links}</Relationships>'
        )
    return file.getvalue()


SHEET = [
    ["Refunds"],
    [None, "refund_id", "amount"],
    [None, LONG, Decimal("1234.4999999999998")],
    [None, "R2", Decimal("8E1")],
    ["合计", None, Decimal("1314.5")],
]


def edited_sheet(old, new):
    with ZipFile(io.BytesIO(workbook(SHEET))) as sound, ZipFile(file := io.BytesIO(), "w") as copy:
        for name in sound.namelist():
            copy.writestr(name, sound.read(name).decode().replace(old, new))
    return file.getvalue()


WECHAT = (
    f"时间,微信退款单号,退款金额\r\n`2026-01-04,`{LONG},`1234.50\r\n`2026-01-04,`R2,`80.00\r\n"
    "总交易单数,退款总金额,手续费总金额\r\n`2,`1314.50,`0.00\r\n"
)
IN_CHINESE = {"match": ["微信退款单号=result.refund_id"], "compare": ["退款金额=args.amount"]}


def test_each_kind_of_disagreement_is_listed_and_the_run_is_an_event(books):
    books.refund("R3", "499")
    books.refund("R4", "0.1")
    books.refund("R5", "5", "failed")
    books.refund({"content": [{"text": '{"refund_id": 6}'}]}, "6")
    books.refund(None, "7")
    statement = (
        f"refund_id,amount\n{LONG},1234.5\nR3,4990\nR9,10\nR4,0.1\nR4,0.1\nR5,5\n6,6.00\n,3\n"
    )

    result = books.reconcile(statement)

    assert result["matched"] == 2
    assert listed(result) == {
        ("unapproved", "R9", "no_action"),
        ("unapproved", None, "no_id"),
        ("missing", "R2", "not_in_statement"),
        ("missing", None, "no_value"),
        ("doubled", "R4", "more_rows"),
        ("differs", "R3", "values"),
        ("differs", "R5", "failed"),
    }
    first = result["differs"][0]
    assert (first["lines"], first["statement"], first["ledger"]) == (
        [3],
        {"amount": "4990"},
        {"amount": 499},
    )
    with books.service.read(books.site.operator) as reader:
        [event] = reader.log.envelopes([reader.log.head().size - 1]).values()
    assert (event.type, event.actor, event.data["differs"]) == (
        "statement.reconciled",
        "user:audrey",
        2,
    )
    assert event.data["sha256"] == hashlib.sha256(statement.encode()).hexdigest()


@pytest.mark.parametrize(
    ("statement", "options"),
    [
        (f"\ufeffRefunds, January\n\n{CLEAN}\nTotal,1314.50\nPrinted by: Mei\n", {}),
        (f"Refund ID;Amount\r\n{LONG};1.234,50 €\r\nR2;80,00 €\r\n;1.314,50 €\r\n", {}),
        (f'refund_id,amount\n"\t{LONG}","¥1,234.50"\nrefund_id,amount\n="R2",￥８０\n', {}),
        (f"refund_id\tamount\n'{LONG}\t(1,234.50)\nR2\t−80\n", {}),
        (f"refund_id,amount,type\n{LONG},-1234.5,r\nP1,9,p\nR2,-80,r\n", {"only": ["type=R"]}),
        (f"shop,refund_id,amount\nTotal,{LONG},1234.5\nTotal,R2,80\n", {}),
        (f'refund_id,amount\n{LONG},"1234,500"\nR2,80\n', {}),
        (WECHAT.encode("gbk"), IN_CHINESE | {"encoding": "gbk"}),
        (f"refund_id,amount\n,(CNY)\n{LONG},1.2345E+03\nR2,80\n", {}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (workbook([["A cover"]], SHEET), {}),
        (workbook(SHEET[:3], SHEET), {"sheet": "S1"}),
        (f'refund_id;amount;note\n{LONG};1234.5;"a,"\nR2;80;b\n', {}),
        (f'refund_id,amount,note\n{LONG},1234.5,"two\nlines"\nR2,80,"a" b\n', {}),
    ],
    ids=range(14),
)
def test_a_statement_as_people_save_it_gives_the_clean_result(two_refunds, statement, options):
    result = two_refunds.reconcile(statement, **options)

    assert (result["rows"], result["matched"], listed(result)) == (2, 2, set())


@pytest.mark.parametrize(
    ("statement", "options", "said"),
    [
        (WECHAT.encode("gbk"), IN_CHINESE, "--encoding: gbk"),
        ("refund_id;amount\nR2;1,234\n", {}, "Line 2 has 1,234.*--decimal"),
        ("refund_id,amount\nR2,-80\nP1,9\n", {}, "line 2 and positive on line 3.*--sign"),
        ("refund_id,amount\nR2,$80\nR3,¥9\n", {}, "several currencies"),
        ("refund_id,amount\nR2,1,234.50\n", {}, "Line 2 has more cells"),
        ('refund_id,amount\nR2,"80\nR9,9\n', {}, "Line 2 opens a quote"),
        ("refund_id,amount\n5.03008E+28,80\n", {}, "Line 2 .* as text"),
        ("refund_id,amounts\nR2,80\n", {}, "Did you mean"),
        ("refund_id,amount,Amount\nR2,80,1\n", {}, "Two columns"),
        ("", {}, "empty"),
        (workbook([SHEET[1], [None, Decimal(LONG), 1]]), {}, "as text"),
        (workbook(SHEET, SHEET), {}, "--sheet"),
        (workbook(SHEET)[:-30], {}, "no sound xlsx"),
        (CLEAN, {"tool": "refund_ordr"}, "Did you mean"),
        (CLEAN, {"match": ["refund_id=result.refundid"]}, "No action has result.refundid"),
        (CLEAN, {"compare": ["amount"]}, "COLUMN=FIELD"),
        (CLEAN, {"compare": ["amount=args.card"]}, "is masked"),
        (CLEAN, {"encoding": "hex"}, "name an encoding"),
        (CLEAN, {"by": "agent:bot"}, "audit grant"),
        ('refund_id,amount,note\nR2,80,"big\nR9,999,x\n', {}, "Line 2 opens a quote"),
        ('refund_id,amount,note\nR2,80,"big\nR9,9,x\nR8,9,"a"\n', {}, "Line 2 opens a quote"),
        (edited_sheet('row r="4"', 'row r="3"'), {}, "no sound xlsx"),
        (edited_sheet('row r="5"', f'row r="{10**30}"'), {}, "no sound xlsx"),
        (edited_sheet("<v>8E+1", "<v>" + " " * (3 << 20) + "80"), {}, "unpacks to too much"),
    ],
    ids=range(24),
)
def test_what_cannot_be_read_one_way_is_refused_with_its_remedy(
    two_refunds, statement, options, said
):
    with pytest.raises(Refusal, match=said):
        two_refunds.reconcile(statement, **options)


def test_a_cell_that_is_not_a_number_differs(two_refunds):
    assert listed(two_refunds.reconcile(edited_sheet("8E+1", "NaN"))) == {
        ("differs", "R2", "values")
    }


def test_what_a_sheet_has_beside_its_rows_is_not_kept_in_memory(two_refunds):
    statement = edited_sheet("<sheetData>", '<link ref="A1"/>' * 30_000 + "<sheetData>")
    tracemalloc.start()
    try:
        assert two_refunds.reconcile(statement)["matched"] == 2
        assert tracemalloc.get_traced_memory()[1] < 5 << 20
    finally:
        tracemalloc.stop()


def test_a_styled_cell_far_to_the_right_does_not_widen_its_row():
    statement = edited_sheet("</row>", '<c r="XFD1" s="1"/></row>')

    with ZipFile(io.BytesIO(statement)) as archive, closing(sqlite3.connect(":memory:")) as scratch:
        rows = dict(Workbook(archive, scratch).rows("S0"))

    assert rows[4] == ["", "R2", 80]


def test_failed_is_not_offered_while_a_row_without_an_id_could_be_the_action(books):
    books.refund("R3", "3", "unknown")

    assert listed(books.reconcile(CLEAN + ",3\n"), ["unknown"]) == {("unknown", "R3", "undecided")}


def test_money_is_exact():
    assert read_amount("12,345,678,901,234,567,890,123,456,789.01").value() == Decimal(
        "12345678901234567890123456789.01"
    )
    assert read_amount("1,234").value("comma") == Decimal("1.234")
    assert [read_amount(each) for each in ("1.2.3", "--5", "(5", "NaN", "1e3", ".")] == [None] * 6


def test_refunds_of_one_order_are_paired_by_their_amounts(two_refunds):
    result = two_refunds.reconcile("o,amount\nA1,80\nA1,1234.51\n", match=["o=args.order_id"])

    assert (result["matched"], listed(result)) == (1, {("differs", "A1", "values")})


def test_a_period_goes_by_when_an_action_ran(books):
    books.site.clock.skip(hours=2)
    since = books.site.clock()
    books.refund("R3", "3")

    result = books.reconcile("refund_id,amount\nR2,80\nR3,3\n", since=since)

    assert (result["matched"], listed(result)) == (1, {("unapproved", "R2", "outside_period")})
    assert listed(books.reconcile(CLEAN, until=since)) == set()


def test_reach_and_masks_hold(books):
    north = books.refund("R3", "777", region="north")
    books.refund("R4", "4", card="4111111111111111", note="to 4111111111111111")
    statement = "refund_id,note\nR3,x\nR4,to 4111111111111111\n"
    options = {"by": "user:edith", "compare": ["note=args.note"]}

    for other in ("R3", "R9"):  # Another region's and nobody's cannot be told apart.
        with pytest.raises(Refusal, match=r"Line 2 has no action within your reach.*--only"):
            books.reconcile(statement.replace("R3", other), **options)
    result = books.reconcile(statement, only=["refund_id=R4"], **options)

    assert north["id"] not in str(result) and result["where"] == [{"region": ["east"]}]
    [masked] = result["differs"]
    assert "4111111111111111" not in masked["ledger"]["note"]


def test_an_unknown_outcome_gets_the_offer_that_the_statement_supports(books):
    named = books.refund(None, "30", "unknown", order_id="B1")
    alike = books.refund(None, "40", "unknown", order_id="B2")
    statement = f"refund_id,amount,order\n{LONG},1234.5,\nR2,80,\nR7,30,B1\n"

    assert listed(books.reconcile(statement)) == {
        ("unknown", "R7", "named", "succeeded"),
        ("unknown", None, "not_in_statement", "failed"),
    }
    assert ("unknown", None, "undecided") in listed(books.reconcile(statement + "R8,400,\n"))
    assert listed(books.reconcile(statement := statement + "R8,40,\n")) >= {
        ("unknown", "R8", "same_values", "succeeded"),
        ("unapproved", "R8", "same_values"),
    }
    for action in (named, alike):
        books.resolve(action, "succeeded", by="user:mei")
    assert books.reconcile(statement)["matched"] == 4


def test_the_command_exits_1_and_settles_only_as_a_person(sqlite_tenant, tmp_path):
    books, site = opened(sqlite_tenant), sqlite_tenant
    lost = books.refund("R3", "3", "unknown")
    (path := tmp_path / "statement.csv").write_text(CLEAN + "R3,3\n")
    [snippet] = snippets("docs/reconciliation.md", "sh", "Run it")
    assert "2 of 3 rows matched" in shell(site, snippet, folder=tmp_path)
    path.write_text(CLEAN + "R3,3\nR9,\x1b[2J\n")
    options = ["--tool", "refund_order", "--match", *USUAL["match"], "--compare", *USUAL["compare"]]

    done = subprocess.run(
        [sys.executable, "-m", "foureyes", "reconcile", path, *options, "--json", "--settle"],
        env=site.environment(FOUREYES_TOKEN=site.token("user:mei")),
        input=b"y\n",
        capture_output=True,
    )

    assert (done.returncode, codec.loads(done.stdout)["matched"]) == (1, 2)
    assert books.read(lost)["resolved_by"] == "user:mei" and b"\x1b" not in done.stdout


def test_the_route_and_the_page(sqlite_tenant):
    books = opened(sqlite_tenant)
    lost = books.refund("R3", "3", "unknown")
    statement = (CLEAN + "R3,3\n<b>R9,9\n").encode()

    def post(principal):
        http = sqlite_tenant.client(principal).http
        twice = USUAL | {"compare": USUAL["compare"] * 2}
        return http.post("/v1/reconciliations", params=twice, content=statement)

    assert post("agent:bot").status_code == 403
    assert post("user:audrey").json()["unapproved"][0]["key"] == "<b>R9"
    mei, files = Session(sqlite_tenant, "mei"), {"file": ("s.csv", statement)}
    assert mei.http.post("/audit/reconcile", data=USUAL, files=files).status_code == 403
    page = mei.http.post("/audit/reconcile", data=USUAL | {"csrf": mei.csrf}, files=files)
    assert "Rows that matched: 2 of 4" in words(page) and "<b>R9" not in page.text
    offer = f"{lost['id']} succeeded 4"
    assert offer in page.text
    form = {"csrf": mei.csrf, "offer": offer, "sha256": hashlib.sha256(statement).hexdigest()}
    mei.http.post("/audit/reconcile/settle", data=form)
    assert books.read(lost)["status"] == "succeeded"
