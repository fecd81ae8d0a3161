#include "applications/proteins/alignment.hpp"

#include <numeric>

#include "applications/proteins/alignment_text.hpp"
#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

bool is_small_letter(char letter) { return letter >= 'a' && letter <= 'z'; }
bool is_insertion(char letter) { return is_small_letter(letter) || letter == '.'; }
bool is_gap(char letter) { return letter == '-' || letter == '.' || letter == '~' || letter == '_'; }
char capital(char letter) { return is_small_letter(letter) ? static_cast<char>(letter - 'a' + 'A') : letter; }

/// HH-suite writes its annotations and its consensus as if they were sequences.
bool is_annotation(const std::string& name, int reader) {
  if (reader < 3) return among(name, {"ss_pred", "ss_conf", "ss_dssp", "sa_dssp"});
  return name.ends_with("_consensus") || (among(name.substr(0, 3), {"ss_", "aa_", "sa_"}) &&
                                          among(name.substr(3), {"pred", "conf", "dssp", "pdb", "psipred"}));
}

/// A last * that is no letter of the alphabet is a stop codon. Where it stands in a column of the alignment,
/// it counts as a gap.
void settle_stops(std::vector<Sequence>& rows, const ReadOptions& options) {
  const auto& alphabet = options.sites ? options.sites->alphabet : options.alphabet;
  if (options.reader > 2 && alphabet.find('*') != std::string::npos) return;
  const auto stops = [](const Sequence& row) { return row.letters.ends_with('*'); };
  const auto length = [](const Sequence& row) {
    return std::ranges::count_if(row.letters, std::not_fn(is_insertion));
  };
  const bool aligned =
      options.reader > 2 && !std::ranges::all_of(rows, stops) &&
      std::ranges::all_of(rows, [&](const Sequence& row) { return length(row) == length(rows.front()); });
  for (auto& row : rows) {
    if (stops(row)) row.letters.replace(row.letters.size() - 1, 1, aligned ? "-" : "");
  }
}

/// Says which letters of a row stand in the alignment's columns, and which are insertions.
class Layout {
 public:
  Layout(const AlignmentText& text, int reader) {
    const auto& rows = text.sequences;
    const auto width = rows.front().letters.size();
    const bool even =
        std::ranges::all_of(rows, [&](const Sequence& row) { return row.letters.size() == width; });
    const auto anywhere = [&](const auto& test) {
      return std::ranges::any_of(rows,
                                 [&](const Sequence& row) { return std::ranges::any_of(row.letters, test); });
    };
    // In a file of one case, the case means nothing.
    const bool mixed =
        anywhere(is_small_letter) && anywhere([](char letter) { return letter >= 'A' && letter <= 'Z'; });
    if (!mixed && !even) require_equal_lengths(rows, [](char /*letter*/) { return true; });
    const auto matches = [](const Sequence& row) {
      return std::ranges::count_if(row.letters, std::not_fn(is_insertion));
    };
    if (even && text.marks.size() == width) {
      std::ranges::transform(text.marks, std::back_inserter(kept_), std::not_fn(is_gap));
    } else if (const auto by_case = even && mixed && reader > 2 ? columns_by_case(rows) : std::vector<bool>();
               !by_case.empty()) {
      kept_ = by_case;
    } else if (even &&
               (!mixed || std::ranges::any_of(rows, [&, first = matches(rows.front())](const Sequence& row) {
                 return matches(row) != first;
               }))) {
      kept_.resize(width);
      for (const auto& row : rows) {
        for (size_t i = 0; i < width; ++i)
          kept_[i] = kept_[i] || (mixed ? !is_insertion(row.letters[i]) : row.letters[i] != '.');
      }
    } else {
      require_equal_lengths(rows, std::not_fn(is_insertion));
    }
  }

  bool is_column(const std::string& letters, size_t i) const {
    return kept_.empty() ? !is_insertion(letters[i]) : kept_[i];
  }

  /// In capitals, with '-' for each gap.
  std::string columns_of(const std::string& letters) const {
    std::string columns;
    for (size_t i = 0; i < letters.size(); ++i) {
      if (is_column(letters, i)) columns += is_gap(letters[i]) ? '-' : capital(letters[i]);
    }
    return columns;
  }

 private:
  /// Where no column has letters of both cases, one of small letters and gaps is an insertion, whichever sign
  /// its gaps have. Otherwise this is empty.
  static std::vector<bool> columns_by_case(const std::vector<Sequence>& rows) {
    std::vector<bool> kept;
    for (size_t i = 0; i < rows.front().letters.size(); ++i) {
      const auto any = [&](const auto& test) {
        return std::ranges::any_of(rows, [&](const Sequence& row) { return test(row.letters[i]); });
      };
      const bool small = any(is_small_letter);
      if (small && any([](char letter) { return !is_small_letter(letter) && !is_gap(letter); })) return {};
      kept.push_back(!small && any([](char letter) { return letter != '.'; }));
    }
    return kept;
  }

  /// Blames a row that is not of the median length, which may be the first.
  template <typename Counts>
  static void require_equal_lengths(const std::vector<Sequence>& rows, const Counts& counts) {
    std::vector<int64_t> lengths;
    lengths.reserve(rows.size());
    for (const auto& row : rows) lengths.push_back(std::ranges::count_if(row.letters, counts));
    auto sorted = lengths;
    std::ranges::sort(sorted);
    const auto usual =
        sorted.front() == sorted.back() || rows.size() == 2 ? lengths.front() : sorted[sorted.size() / 2];
    for (size_t i = 0; i < rows.size(); ++i) {
      if (lengths[i] == usual) continue;
      fail(
          "sequence {} ({:?}) has {} aligned columns, where others have {}; align the sequences, or remove "
          "that one",
          i + 1, rows[i].name, lengths[i], usual);
    }
  }

  std::vector<bool> kept_;  // Empty where each letter's case decides.
};

std::string choose_alphabet(const std::vector<std::string>& rows, const ReadOptions& options) {
  const std::map<std::string, std::string_view> named{
      {"protein", protein_alphabet}, {"rna", "-ACGU"}, {"dna", "-ACGT"}};
  auto alphabet = options.alphabet;
  if (alphabet.empty()) {
    std::array<double, 256> counts{};
    for (const auto& row : rows) {
      for (const unsigned char letter : row) ++counts.at(letter);
    }
    const auto total = [&](std::string_view letters) {
      double sum = 0;
      for (const unsigned char letter : letters) sum += counts.at(letter);
      return sum;
    };
    const bool nucleic = total("ACGTUN") > 0.98 * (std::reduce(counts.begin(), counts.end()) - total("-"));
    alphabet = !nucleic ? "protein" : total("T") > total("U") ? "dna" : "rna";
  }
  if (named.contains(lower_case(alphabet))) alphabet = named.at(lower_case(alphabet));
  for (auto& letter : alphabet) letter = is_gap(letter) ? '-' : capital(letter);
  const auto has_gap = [](const std::string& row) { return row.find('-') != std::string::npos; };
  if (!has_gap(alphabet) && (options.unknown == "gap" || std::ranges::any_of(rows, has_gap)))
    alphabet.insert(0, "-");
  if (options.ignore_gaps) std::erase(alphabet, '-');
  if (alphabet.size() < 2 || std::ranges::any_of(alphabet, [&](char letter) {
        return letter <= ' ' || letter > '~' || std::ranges::count(alphabet, letter) > 1;
      }))
    fail("the alphabet {:?} must be protein, rna, dna, or two or more different letters", options.alphabet);
  return alphabet;
}

size_t find_focus(const std::vector<Sequence>& rows, std::string focus) {
  if (focus.starts_with('>')) focus.erase(0, 1);
  for (const auto* end : {"", "/"}) {
    const auto found = std::ranges::find_if(rows, [&](const Sequence& row) {
      return *end == 0 ? row.name == focus : row.name.starts_with(focus + end);
    });
    if (found != rows.end()) return found - rows.begin();
  }
  const auto found =
      std::ranges::find_if(rows, [&](const Sequence& row) { return row.name.starts_with(focus); });
  if (found == rows.end())
    fail("no sequence's name begins with {:?}; the first is {:?}. Correct --focus", focus, rows.front().name);
  return found - rows.begin();
}

Sites sites_of(const Sequence& reference, const Layout& layout, bool focused, std::string alphabet) {
  Sites sites{.alphabet = std::move(alphabet), .focused = focused};
  const auto slash = reference.name.rfind('/');
  const auto range = slash == std::string::npos ? "" : reference.name.substr(slash + 1);
  auto number =
      range.find('-') == std::string::npos ? 1 : parse<int64_t>(split(range, '-').front()).value_or(1);
  // The reverse strand is named as in NAME/105-100.
  const int64_t step = parse<int64_t>(split(range, '-').back()).value_or(number) < number ? -1 : 1;
  for (size_t i = 0; i < reference.letters.size(); ++i) {
    const char letter = reference.letters[i];
    const auto own = is_gap(letter) ? 0 : std::exchange(number, number + step);
    if (!layout.is_column(reference.letters, i)) continue;
    if (!focused || !is_gap(letter)) {
      sites.reference += is_gap(letter) ? '-' : capital(letter);
      sites.numbers.push_back(own);
      sites.columns.push_back(sites.width);
    }
    ++sites.width;
  }
  if (sites.columns.empty())
    fail("{:?} has no letter in an aligned column; align the sequences", reference.name);
  return sites;
}

constexpr uint8_t ignored_gap = 254, unknown_letter = 255;

std::array<uint8_t, 256> codes_of(const std::string& alphabet) {
  std::array<uint8_t, 256> codes{};
  codes.fill(unknown_letter);
  codes['-'] = ignored_gap;
  for (size_t i = 0; i < alphabet.size(); ++i)
    codes.at(static_cast<unsigned char>(alphabet[i])) = static_cast<uint8_t>(i);
  if (alphabet.ends_with("ACGU") && alphabet.size() <= 5) codes['T'] = codes['U'];
  if (alphabet.ends_with("ACGT") && alphabet.size() <= 5) codes['U'] = codes['T'];
  return codes;
}

/// [sequences, sites], without the sequences that are dropped.
Tensor encode_sites(const AlignmentText& text, const std::vector<std::string>& rows, const Sites& sites,
                    bool drop) {
  const auto count = std::ssize(sites.columns), width = std::ssize(rows.front());
  if (width != count && width != sites.width)
    fail(
        "the sequences have {} aligned columns, and the model has {} sites; align them as its training data "
        "were",
        width, count);
  const auto code_of = codes_of(sites.alphabet);
  std::vector<uint8_t> codes;
  int64_t affected = 0;
  std::string example;
  for (size_t row = 0; row < rows.size(); ++row) {
    bool known = true;
    for (int64_t site = 0; site < count; ++site) {
      const char letter = rows[row].at(width == count ? site : sites.columns[site]);
      const auto code = code_of.at(static_cast<unsigned char>(letter));
      codes.push_back(code == unknown_letter ? code_of['-'] : code);
      if (code == unknown_letter && example.empty())
        example = fmt::format("{:?} in {:?}", letter, text.sequences[row].name);
      known = known && code != unknown_letter;
    }
    affected += known ? 0 : 1;
    if (!known && drop) codes.resize(codes.size() - count);
  }
  if (codes.empty())
    fail("every sequence has letters outside {}, such as {}; give --alphabet, or --unknown gap",
         sites.alphabet, example);
  if (affected > 0)
    warn(fmt::format("{} of {} sequences have letters outside {}, such as {}; {}", affected, rows.size(),
                     sites.alphabet, example,
                     drop ? "they are left out, and --unknown gap would keep them" : "those count as gaps"));
  return torch::from_blob(codes.data(), {std::ssize(codes) / count, count}, torch::kByte).clone();
}

}  // namespace

Dataset read_alignment(std::string_view bytes, const ReadOptions& options) {
  if (std::isnan(options.identity) || options.identity < 0 || options.identity > 1)
    fail("--identity is {}, but must be a share from 0 to 1, such as 0.8", options.identity);
  if (!options.unknown.empty() && options.unknown != "drop" && options.unknown != "gap")
    fail("--unknown is '{}', but must be drop or gap", options.unknown);
  if (options.transpose || !options.drop_columns.empty() || options.lags != 0)
    fail("an alignment's columns are chosen with --focus; leave out --transpose, --drop-columns and --lags");
  auto text = parse_alignment(bytes);
  std::erase_if(text.sequences, [&](const Sequence& row) { return is_annotation(row.name, options.reader); });
  if (text.sequences.empty()) fail("the alignment holds annotations and no sequences");
  settle_stops(text.sequences, options);
  const Layout layout(text, options.reader);
  std::vector<std::string> rows;
  rows.reserve(text.sequences.size());
  for (const auto& sequence : text.sequences) rows.push_back(layout.columns_of(sequence.letters));
  const auto sites =
      options.sites
          ? *options.sites
          : sites_of(text.sequences[options.focus.empty() ? 0 : find_focus(text.sequences, options.focus)],
                     layout, !options.focus.empty(), choose_alphabet(rows, options));
  // A saved model answers for every row that it is asked about.
  const auto codes =
      encode_sites(text, rows, sites, options.unknown.empty() ? !options.sites : options.unknown == "drop");
  const auto gaps = codes == ignored_gap;
  Dataset data(gaps.any().item<bool>() ? codes.to(torch::kFloat).masked_fill_(gaps, NAN) : codes);
  if (options.identity > 0 && options.weights.empty())
    data.weights = neighbour_weights(codes, options.identity);
  data.sites = sites;
  return data;
}

std::string format_fasta(const Tensor& codes, const Sites& sites) {
  const auto whole = codes.to(torch::kCPU, torch::kDouble).nan_to_num(-1).to(torch::kLong);
  const auto code = whole.accessor<int64_t, 2>();
  std::string text;
  for (int64_t row = 0; row < whole.size(0); ++row) {
    text += fmt::format(">sample_{}\n", row + 1);
    for (int64_t site = 0; site < whole.size(1); ++site) {
      const auto own = code[row][site];
      text += own < 0 ? '-' : own < std::ssize(sites.alphabet) ? sites.alphabet[own] : 'X';
    }
    text += '\n';
  }
  return text;
}

}  // namespace harmonium::detail
