// The signs of a column that names people or things. Leaving one out wrongly costs a warning, and --kinds
// puts it back. Keeping one wrongly may give its values away.
#include "applications/tables/column_kinds.hpp"
#include "data/text/cells.hpp"

namespace harmonium::detail {
namespace {

/// With no more values than this, a column is taken for a category unless the signs are plain.
constexpr int64_t few_values = 20;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_named_like_identifier(const std::string& name, int64_t values) {
  const auto parts = words_of_name(name);
  if (parts.empty() || values <= 2) return false;
  const auto is_person = [](const std::string& word) {
    return among(word, {"person", "patient", "subject", "participant", "respondent", "customer", "client",
                        "user", "employee", "student", "member", "account", "phone"});
  };
  const auto& last = parts.back();
  const auto before = parts.size() > 1 ? parts.end()[-2] : "";
  if (is_person(before) && among(last, {"id", "no", "nr", "number", "name", "code"})) return true;
  if (among(last, {"email", "ssn", "iban", "mrn", "surname", "username", "address"})) return true;
  if (last == "name" && among(before, {"first", "last", "full", "given", "family"})) return true;
  return values > few_values &&
         (among(last, {"id", "uuid", "guid", "pid", "phone", "telephone", "passport"}) ||
          (parts.size() == 1 && (is_person(last) || among(last, {"name", "index"}))));
}

bool has_words_of_identifier(const std::vector<std::string>& words, const Tally& tally) {
  const auto mostly = [&](const auto& test) {
    return 10 * std::ranges::count_if(words, test) >= 9 * std::ssize(words);
  };
  const auto is_address = [](const std::string& word) {
    return word.find('.', word.find('@')) != std::string::npos;
  };
  const auto is_serial = [](const std::string& word) {
    const auto digits = std::ranges::count_if(word, is_digit);
    return digits >= (digits == std::ssize(word) ? 6 : 3);
  };
  constexpr int64_t more_than_visits = 13;
  return mostly(is_address) || (std::ssize(tally.distinct) > few_values &&
                                (mostly(is_serial) || tally.share_in_groups_of(more_than_visits) < 0.5));
}

/// A count of the rows, or numbers of one great length that are neither times nor heaped like a measurement.
bool has_numbers_of_identifier(const Tally& tally, bool first_column) {
  const auto count = static_cast<double>(tally.distinct.size());
  if (count <= few_values) return false;
  const double least = tally.distinct.front().first, most = tally.distinct.back().first;
  const bool years = least >= 1500 && most <= 2200;
  if (most - least + 1 == count && tally.cells() == std::ssize(tally.distinct))
    return !years && (first_column || least <= 1);
  for (const double unit : {1e9, 1e12, 1e15, 1e18}) {
    if (least >= 0.9 * unit && most <= 2.2 * unit) return false;
  }
  const auto& x = tally.sorted;
  const double length = std::floor(std::log10(std::max(most, 1.0)));
  const auto centred = x - x.mean();
  const bool flat = (centred.pow(4).mean() / centred.square().mean().square()).item<double>() < 2.3;
  return least > 0 && (x >= std::pow(10, length)).to(torch::kDouble).mean().item<double>() > 0.85 &&
         (length >= 8 || (length >= 6 && flat));
}

/// Whether each value of one goes with a single value of the other.
bool go_together(const Tensor& a, const Tensor& b) {
  const auto both = torch::stack({a, b}, 1).index({~(a + b).isnan()});
  const auto distinct = [](const Tensor& rows) { return std::get<0>(torch::unique_dim(rows, 0)).size(0); };
  if (both.size(0) == 0) return false;
  const auto pairs = distinct(both);
  return pairs > few_values && pairs < both.size(0) && pairs == distinct(both.select(1, 0)) &&
         pairs == distinct(both.select(1, 1));
}

}  // namespace

std::vector<std::string> words_of_name(const std::string& name) {
  std::vector<std::string> parts;
  for (char before = ' '; const char letter : name) {
    const auto is = [](int (*test)(int), char one) { return test(static_cast<unsigned char>(one)) != 0; };
    if (is(std::isalpha, letter)) {
      if (!is(std::isalpha, before) || (is(std::islower, before) && is(std::isupper, letter)))
        parts.emplace_back();
      parts.back() += static_cast<char>(std::tolower(letter));
    }
    before = letter;
  }
  return parts;
}

void find_identifiers(std::vector<TypedColumn>& columns, const std::vector<std::string>& names) {
  using Meaning = TypedColumn::Meaning;
  // A number without a name stays, since later files could not be matched with the columns that are left.
  const auto is_open = [&](const TypedColumn& column) {
    return !column.overruled && column.meaning != Meaning::ordered && column.meaning != Meaning::identifier &&
           (!column.words.empty() || (!names.empty() && column.decimals == 0 && column.format.empty()));
  };
  std::vector<Tensor> found;
  for (size_t i = 0; i < columns.size(); ++i) {
    auto& column = columns[i];
    if (!is_open(column)) continue;
    const Tally tally(column.cells);
    if ((!names.empty() && is_named_like_identifier(names[i], std::ssize(tally.distinct))) ||
        (column.words.empty() ? column.step == 1 && has_numbers_of_identifier(tally, i == 0)
                              : has_words_of_identifier(column.words, tally))) {
      column.meaning = Meaning::identifier;
      if (std::ssize(tally.distinct) < tally.cells()) found.push_back(column.cells);
    }
  }
  for (auto& column : columns) {
    if (is_open(column) &&
        std::ranges::any_of(found, [&](const Tensor& cells) { return go_together(cells, column.cells); }))
      column.meaning = Meaning::identifier;
  }
}

}  // namespace harmonium::detail
