#include <lamina/io/internal/tables.h>
#include <lamina/io/internal/text.h>

#include <cmath>
#include <random>

#include "../support/catch.h"
#include "../support/scratch.h"

namespace lamina::test {
namespace {

using Numbers = std::vector<double>;

io::Table table_of(const std::string& text) { return io::parse_table(text, "t.csv", {.wanted = {"a"}}); }

/// A table of the columns a and b, with these cells in a.
io::Table column_of(const std::vector<std::string>& cells, char separator = ';') {
  std::string text = std::string("a") + separator + "b\n";
  for (const std::string& cell : cells) text += '"' + cell + '"' + separator + "x\n";
  return table_of(text);
}

Numbers numbers_in(const io::Table& table, const io::Spelling& spelling = {}) {
  return io::Columns(table, spelling).numbers(0).values;
}

TEST_CASE("numbers are read as people write them", "[tables]") {
  const auto& [cell, value] = GENERATE(table<std::string, double>({{"1e-3", 1e-3},
                                                                   {"1,5E+03", 1500},
                                                                   {"+5", 5},
                                                                   {"−2,5", -2.5},
                                                                   {".5", 0.5},
                                                                   {"0,125", 0.125},
                                                                   {"1234,567", 1234.567},
                                                                   {"1,234.5", 1234.5},
                                                                   {"1.234,5", 1234.5},
                                                                   {"1.234.567", 1234567},
                                                                   {"1 234,5", 1234.5},
                                                                   {"1\u202F234", 1234},
                                                                   {"1'234.5", 1234.5},
                                                                   {"12,34,567", 1234567},
                                                                   {"-$1,200.50", -1200.5},
                                                                   {"(12.5)", -12.5},
                                                                   {"9,99 €", 9.99},
                                                                   {"12.3%", 0.123}}));
  CAPTURE(cell);
  CHECK(numbers_in(column_of({cell})) == Numbers{value});
}

TEST_CASE("what is no number is refused with its row and column", "[tables]") {
  const std::string cell =
      GENERATE("1.2.3", "12 34", "1e", "inf", "1e999", "0x10", "5 kg", "--5", "$", "1,2,3", "(-1)");
  CHECK_THAT(refusal([&] {
               numbers_in(column_of({"1", "2", cell}));
             }),
             Says("t.csv:4: row 4, column 'a': '" + cell + "' is not a number"));
}

TEST_CASE("a number with two readings is settled by the file, or refused", "[tables]") {
  CHECK_THAT(refusal([] {
               numbers_in(column_of({"7", "1.234"}));
             }),
             Says("row 3, column 'a': '1.234' may be 1.234 or 1234"));
  CHECK_THAT(refusal([] { numbers_in(column_of({"1,234"}, ',')); }), Says("may be 1234 or 1.234"));
  CHECK(numbers_in(column_of({"1.234"}, ',')) == Numbers{1.234});
  CHECK(numbers_in(column_of({"1.234", "2,5"})) == Numbers{1234, 2.5});
  CHECK(numbers_in(table_of("a;b\n1.234;0,5\n")) == Numbers{1234});
  CHECK(numbers_in(table_of("a;b\n1.234;0.5\n")) == Numbers{1.234});
  CHECK(numbers_in(column_of({"1.234"}), {.decimal = ','}) == Numbers{1234});
  CHECK_THAT(refusal([] {
               numbers_in(column_of({"1.5", "2,5"}));
             }),
             Says("'2,5' and '1.5' in row 2 differ in their decimal"));
  CHECK_THAT(refusal([] { numbers_in(column_of({"$5", "5 €"})); }), Says("differ in their units"));
  CHECK_THAT(refusal([] { numbers_in(column_of({"5%", "5"})); }), Says("differ in their units"));
}

TEST_CASE("dates are read in their common spellings", "[tables]") {
  constexpr double day = 1706659200;  // 2024-01-31 00:00 UTC
  const auto& [cell, seconds] = GENERATE(table<std::string, double>({{"2024-01-31", 0},
                                                                     {"2024/1/31", 0},
                                                                     {"31.01.2024", 0},
                                                                     {"1/31/24", 0},
                                                                     {"31/01/2024", 0},
                                                                     {"31-Jan-24", 0},
                                                                     {"Wed, January 31st, 2024", 0},
                                                                     {"2024-02", 86400},
                                                                     {"01.31.2024", 0},
                                                                     {"20240131T010203Z", 3723},
                                                                     {"01.02.2024", 86400},
                                                                     {"2024-01-31T01:02:03.5Z", 3723.5},
                                                                     {"2024-01-31 01:00:00+01:00", 0},
                                                                     {"1/31/2024 12:30 AM", 1800},
                                                                     {"1/31/2024 1:00:00 PM", 46800}}));
  CAPTURE(cell);
  const io::Table table = column_of({cell});
  const io::Columns columns(table, {});
  CHECK(columns.kind_of(0) == io::ColumnKind::dates);
  CHECK(columns.dates(0).values == Numbers{day + seconds});
}

TEST_CASE("a date with two readings is settled by its column, or refused", "[tables]") {
  const auto days = [](const std::vector<std::string>& cells, std::optional<bool> day_first = {}) {
    const io::Table table = column_of(cells);
    return io::Columns(table, {.day_first = day_first}).dates(0).values[0] / 86400;
  };
  CHECK(days({"02/01/1970", "13/01/1970"}) == 1);
  CHECK(days({"02/01/1970", "01/13/1970"}) == 31);
  CHECK(days({"02/01/1970"}, true) == 1);
  CHECK_THAT(refusal([&] { days({"02/01/1970"}); }),
             Says("row 2, column 'a': '02/01/1970' may have its day or its month"));
  CHECK_THAT(refusal([&] { days({"13/01/1970", "01/13/1970"}); }), Says("differ in the order of day and month"));
  CHECK_THAT(refusal([&] { days({"1970-02-30"}); }), Says("is not a date"));
}

TEST_CASE("a broken table is refused with its place", "[tables]") {
  const auto& [text, cause] = GENERATE(table<std::string, std::string>(
      {{"", "t.csv: the file is empty"},
       {"a,b\n", "t.csv:1: there is no row"},
       {"a,b\n\"x\ny\",1\n1,2\n3\n", "t.csv:5: row 4 has only 1 of the header's 2 cells"},
       {"a,b\n1,2\n1,2\n1,5,3\n", "t.csv:4: row 4 has '3' in column 3"},
       {"a,b\n1,2\n\"1,2\n3,4\n", "t.csv:3: row 3 opens a quote that is never closed"},
       {"a,b\n1,2\n\"1,2\n3,\"x\"\n", "t.csv:3: row 3 opens a quote that ends in the middle of line 4"},
       {"a,A ,b,a\n1,2,3,4\n", "the columns 1 and 4 are both named 'a'"},
       {"\uFEFFa\nété\n\xE9\n", "begins as UTF-8, but does not go on so"},
       {std::string("a\0\n\0", 4), "UTF-16 without a byte order mark"},
       {"PK\x03\x04", "workbook"},
       {std::string("\xFF\xFE"
                    "a\0\n",
                    5),
        "cut short"},
       {std::string("a,b\n1,2\n3,4\n5,6\n\0", 17), "line 5 holds a zero byte"},
       {"a" + std::string(io::most_table_columns, ',') + "\n", "row 1 has more than the limit of 100000 columns"}}));
  CAPTURE(text.substr(0, 100));
  CHECK_THAT(refusal([&text = text] { table_of(text).column("a"); }), Says(cause));
}

TEST_CASE("the header is found under titles, whatever the separator", "[tables]") {
  CHECK(table_of("a\n1,5\n2,5\n").cell(1, 0) == "2,5");
  CHECK(table_of("a\n\nMade, by us\nb;a\n1,5;2,5\n").cell(0, 1) == "2,5");
  CHECK(table_of("a,b\nx;y;z,1\nx;y;z,2\n").cell(1, 1) == "2");
  CHECK(table_of("sep=:\na:b\n1:2\n").row_number(0) == 3);
  CHECK(table_of("a\tb\n\"Jaws\" is good\t1\n").cell(0, 0) == "\"Jaws\" is good");
  CHECK(table_of("a,GRÖSSE\n1,2\n").column("Gro\u0308ße") == 1);
  CHECK(io::decoded_text("\x80 caf\xE9") == "€ café");
  CHECK_THAT(refusal([] { io::decoded_text("é\né caf\xE9"); }), Says("line 2 holds a character that is cut short"));
}

TEST_CASE("any cells come back from the CSV that lamina writes", "[tables]") {
  std::mt19937 engine(GENERATE(range(0, 30)));
  const std::vector<std::string> pieces = {"x", "é", ",", ";", "\t", "\"", "\n", " ", "|", "1"};
  std::vector<io::TextColumn> columns = {{"a", {}}, {"b", {}}, {"c", {}}};
  columns.resize(1 + engine() % 3);
  for (io::TextColumn& column : columns) {
    for (int row = 0; row < 5; ++row) {
      std::string cell;
      for (size_t count = engine() % 6; count > 0; --count) cell += pieces[engine() % pieces.size()];
      column.cells.push_back("<" + cell + ">");
    }
  }
  const Scratch folder;
  io::write_csv(folder / "t.csv", columns, {});
  const io::Table table = io::read_table(folder / "t.csv", {.wanted = {"a"}});
  REQUIRE(table.rows() == 5);
  REQUIRE(table.names().size() == columns.size());
  for (size_t column = 0; column < columns.size(); ++column) {
    for (int row = 0; row < 5; ++row) CHECK(table.cell(row, column) == columns[column].cells[row]);
  }
}

TEST_CASE("a cell that a spreadsheet would run stays text, and a number stays a number", "[tables]") {
  CHECK(io::csv_cell("-2.5") == "-2.5");
  CHECK(io::csv_cell("+41 79 000") == "+41 79 000");
  CHECK(io::csv_cell("-A1") == "'-A1");
  CHECK(io::csv_cell("-2+3") == "'-2+3");
  CHECK(io::csv_cell(" =A1") == "' =A1");
  CHECK(io::csv_cell("@SUM(1,2)") == "\"'@SUM(1,2)\"");
}

}  // namespace
}  // namespace lamina::test
