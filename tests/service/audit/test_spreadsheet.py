"""CSV that a spreadsheet shows as it is."""

import csv
import io

import pytest

from foureyes.service.audit.spreadsheet import cell


def rows(data, **dialect):
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), **dialect))


def records(data):
    header, *rest = rows(data)
    return [dict(zip(header, row, strict=True)) for row in rest]


def test_one_row_an_action_with_who_approved_it(story):
    data = story.export(format="csv")

    assert data.startswith(b"\xef\xbb\xbfaction_id,") and data.endswith(b"\r\n")
    assert len(records(data)) == 4
    [refund] = records(story.export(format="csv", risk="medium", approver="omar"))
    assert (refund["status"], refund["approved_by"]) == ("succeeded", "user:mei, user:omar")
    assert (refund["business_id"], refund["comments"]) == ("A1", "Checked with Ann")
    assert story.events(type="log.exported")[-1]["data"] == {
        "format": "csv",
        "selection": {"risk": "medium", "approver": "omar"},
    }


def test_chinese_long_ids_and_formulas_stay_text(sqlite_story):
    comment = '=1+1 "quoted"\nsecond line'
    arguments = {"原因": "退款", "n": 1847203958172634113}
    fields = {"business_id": "1847203958172634113", "reason": "a;=cmd|x\n@SUM(1)"}
    action = sqlite_story.propose("unlock_account", arguments, "+请求", **fields)
    sqlite_story.vote("user:sam", action, comment=comment)

    data = sqlite_story.export(format="csv")

    row = records(data)[-1]
    assert row["arguments"] == '{"原因":"退款","n":1847203958172634113}'
    assert (row["business_id"], row["request_id"]) == ("'1847203958172634113", "'+请求")
    assert row["comments"] == f"'{comment}"
    for delimiter in ",;\t":
        cells = [text.lstrip() for row in rows(data, delimiter=delimiter) for text in row]
        assert not [text for text in cells if text.startswith(tuple("=+-@"))]


@pytest.mark.parametrize(
    "text",
    [
        *("007", "1e5", "3-4", "MAR1", "1:30 pm", "2026-01-02T10:00:00"),
        *("TRUE", "#N/A", "50%", " =1", "＝1", "'x"),
    ],
)
def test_what_a_spreadsheet_would_convert_is_marked_as_text(text):
    assert cell(text) == f"'{text}"


@pytest.mark.parametrize("text", ["A1", "#W7181492", "user:mei", "退款", "mar" * 90 + "1x"])
def test_other_text_is_left_alone(text):
    assert cell(text) == text


def test_a_cell_fits_excel_and_hides_nothing():
    long = cell("😀" * 20_000)

    assert len(long.encode("utf-16-le")) // 2 < 32_767 and long.endswith("[cut: see a bundle]")
    assert cell("a\u202e\x00\ud83d") == "a<U+202E><U+0000><U+D83D>"
