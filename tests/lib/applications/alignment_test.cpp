#include "applications/proteins/alignment.hpp"

#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

using namespace std::string_literals;

Dataset read_text(const std::string& text, const ReadOptions& options = {}) {
  const Scratch scratch;
  return load_data(scratch.write("family.txt", text), options);
}

std::string letters_of(const Dataset& data) {
  return detail::format_fasta(data.values, data.sites.value_or(Sites()));
}

}  // namespace

TEST_CASE("every way of writing an alignment gives the same rows") {
  const auto text =
      GENERATE(">a\nMK-LE\n>b\nMRWLE\n>c\n-KWIE\n"s,
               "\xEF\xBB\xBF\r\n>a first\r\nMK-\r\nLE\r\n\r\n>b\r\nMRW LE*\r\n>c\r\n-KWIE"s,
               ">a\rmk-le\r>b\rmrwle\r>c\r-kwie\r"s, ";note\n>a\nMK.LE\n>b\nMRWLE\n>c\n.KWIE\n"s,
               ">a\nMKaa-LE.\n>b\nMR..WLEk\n>c\n-K.cWIE.\n"s,
               "#5\t1\n>ss_pred\nCCHHC\n>a\nMKaa-LE\n>b\nMRWLEk\n>c\n-KWIE\n\0"s,
               ">a\nMK--LE\n>b\nMRpWLE\n>c\n-K-WIE\n"s,
               ">a_consensus\nMKWLE\n>aa_dssp\nMK-L-\n>a\nMK-LE\n>b\nMRWLE\n\0>c\n-KWIE\n\0"s,
               ">a\nMaK-LE\n>b\nMRWLkE\n>c\nc-KWIE\n"s,
               "# STOCKHOLM 1.0\n#=GF ID x\na MKa\nb MR.\nc -K.\n#=GR c SS ---\n\na -LE\nb WLE\nc WIE\n//\n"s,
               "# STOCKHOLM 1.0\na MKA.LE\nb MR-WLE\nc .K-WIE\n#=GC RF xx.xxx\n//\n"s);
  CAPTURE(text);
  CHECK(letters_of(read_text(text)) == ">sample_1\nMK-LE\n>sample_2\nMRWLE\n>sample_3\n-KWIE\n");
}

TEST_CASE("an alphabet is found or given, and other letters are dropped or become gaps") {
  CHECK(read_text(">a\nACGU\n>b\nAC-U\n").sites.value_or(Sites()).alphabet == "-ACGU");
  CHECK(read_text(">a\nACGT\n>b\nAC-T\n").sites.value_or(Sites()).alphabet == "-ACGT");
  CHECK(read_text(">a\nHPPH\n>b\nPPHH\n", {.alphabet = "hp"})
            .values[0]
            .equal(torch::tensor({0, 1, 1, 0}, torch::kByte)));
  CHECK(read_text(">a\nMKLE\n>b\nMXLE\n").rows() == 1);
  CHECK_THAT(letters_of(read_text(">a\nMKLE\n>b\nMXLE\n", {.unknown = "gap"})), ContainsSubstring("M-LE"));
  CHECK_THROWS_WITH(read_text(">a\nMKLE\n", {.alphabet = "rna"}), ContainsSubstring("--alphabet"));
}

TEST_CASE("a focus keeps its own columns and numbers, in later files too") {
  const std::string text = ">other\n.MKWLE\n>one/24-28\nhM-WLE\n";
  const auto data = read_text(text, {.focus = "one", .ignore_gaps = true});
  const auto sites = data.sites.value_or(Sites());
  CHECK(sites.reference == "MWLE");
  CHECK(sites.numbers == std::vector<int64_t>{25, 26, 27, 28});
  CHECK(sites.alphabet.size() == 20);
  for (const auto* later : {">x\n-AWIE\n", ">x\n-WIE\n"}) {
    const auto row = read_text(later, {.sites = sites});
    CHECK(row.values[0][0].isnan().item<bool>());
    CHECK_THAT(letters_of(row), ContainsSubstring("\n-WIE\n"));
  }
  CHECK_THROWS_WITH(read_text(">x\nMKL\n", {.sites = sites}), ContainsSubstring("4 sites"));
  CHECK_THROWS_WITH(read_text(text, {.focus = "none"}), ContainsSubstring("--focus"));
}

TEST_CASE("a reverse strand is numbered downwards") {
  CHECK(read_text("# STOCKHOLM 1.0\nx/105-102 ACGU\ny/1-4 ACGA\n//\n", {.focus = "x"})
            .sites.value_or(Sites())
            .numbers == std::vector<int64_t>{105, 104, 103, 102});
}

TEST_CASE("a last star stays where it is a letter or is aligned") {
  CHECK(letters_of(read_text(">a\n+O*\n>b\n*O*\n", {.alphabet = "+O*"})) ==
        ">sample_1\n+O*\n>sample_2\n*O*\n");
  CHECK(letters_of(read_text(">a\nMKW*\n>b\nMR--\n")) == ">sample_1\nMKW-\n>sample_2\nMR--\n");
}

TEST_CASE("sequences without names are an alignment, and short words are not") {
  CHECK(read_text("MKVLAW-GHDEC\r\nMKILAWPGHDEY\r\n").values.sizes() == c10::IntArrayRef{2, 12});
  CHECK(!read_text("EU\nUS\nEU\n", {.text = true}).sites);
}

TEST_CASE("rows of unequal length are refused by name, and a table is not taken for an alignment") {
  CHECK_THROWS_WITH(read_text(">short\nMKL\n>b\nMKLE\n>c\nMKLE\n"), ContainsSubstring("\"short\""));
  CHECK_THROWS_WITH(read_text(">a\nMKaLE\n>b\nMKLE\n>empty\n"), ContainsSubstring("\"empty\""));
  CHECK_THROWS_WITH(read_text("# STOCKHOLM 1.0\na MKLE\n"), ContainsSubstring("cut off"));
  CHECK(read_text(">50,age\n1,30\n0,40\n").column_names == Words{">50", "age"});
}

}  // namespace harmonium::test
