#include <numeric>
#include <regex>

#include "applications/proteins/alignment.hpp"
#include "applications/proteins/pairs.hpp"
#include "commands.hpp"
#include "rows/chunks.hpp"
#include "util/text.hpp"

namespace harmonium::cli {
namespace {

using detail::fail;

struct MutantList {
  Words mutants;
  Tensor measured{};
};

bool looks_like_mutant(const std::string& word) {
  static const std::regex start("[A-Za-z][0-9]+([-A-Za-z*=]([:,;+/ ].*)?|_.*|.{0,3}(del|ins|dup|fs).*)");
  constexpr size_t enough = 12;
  return std::regex_match(word.substr(0, enough), start) || detail::lower_case(word) == "wt";
}

/// The column is found by what it holds, and so is the header.
MutantList read_mutants(const std::string& file, const std::string& measured) {
  auto table = load_data(file, {.header = "no", .text = true});
  const auto mutants_in = [&](int64_t column) {
    return std::ranges::count_if(detail::words_of(table, column), looks_like_mutant);
  };
  std::vector<int64_t> columns(table.values.size(1));
  std::iota(columns.begin(), columns.end(), 0);
  const auto column = std::ranges::max(columns, {}, mutants_in);
  if (mutants_in(column) == 0) fail("{} has no column of mutants; write them as in V29A, or V29A:K30R", file);
  const auto cell = [&](int64_t row) {
    const auto code = table.values[row][column].item<double>();
    return std::isnan(code) ? "" : detail::words_of(table, column).at(static_cast<size_t>(code));
  };
  if (!looks_like_mutant(cell(0))) table = load_data(file, {.header = "yes", .text = true});
  MutantList list;
  for (int64_t row = 0; row < table.rows(); ++row) list.mutants.push_back(cell(row));
  if (measured.empty()) return list;
  const auto other = detail::find_column(table, measured);
  if (!other)
    fail("--measured must be a column's number or one of {}, and is '{}'", table.column_names, measured);
  detail::require_numbers(table, *other);
  list.measured = table.values.select(1, *other).to(torch::kDouble);
  return list;
}

MutantList listed_mutants(const Arguments& arguments, const Sites& sites) {
  const auto& given = arguments.mutants;
  std::error_code too_long;
  if (std::filesystem::exists(given, too_long)) return read_mutants(given, arguments.measured);
  if (!arguments.measured.empty()) fail("--measured names a column; give the file with --mutants");
  if (given.empty()) return {single_mutants(sites)};
  if (!looks_like_mutant(given))
    fail("there is no file '{}', and that is no list of mutants such as V29A,K30R", given);
  return {detail::split_list(given)};
}

Sites wild_type_of(const SavedModel& saved, const std::string& letters) {
  auto sites = saved.preprocessing.origin().sites;
  if (!sites) {
    const auto states = saved.model->visible_layer().front().units.states;
    const std::string all(states > 5 ? detail::protein_alphabet : "-ACGU");
    if (letters.empty() || states < std::ssize(all) - 1 || states > std::ssize(all))
      fail(
          "the model was not trained on an alignment; give one that was, or --wild-type for a model of 21 or "
          "5 states");
    sites = Sites{all.substr(all.size() - states)};
  }
  if (letters.empty()) return *sites;
  sites->reference = letters;
  for (auto& letter : sites->reference) {
    letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    if (letter != '-' && sites->alphabet.find(letter) == std::string::npos)
      fail("--wild-type holds {:?}, but the model's letters are {}", letter, sites->alphabet);
  }
  if (!sites->focused || sites->numbers.size() != letters.size()) {
    sites->numbers.clear();
    for (int64_t number = 0; const char letter : letters)
      sites->numbers.push_back(letter == '-' ? 0 : ++number);
  }
  return *sites;
}

}  // namespace

Outcome mutations_command(const Arguments& arguments) {
  const auto& out = arguments.run.out;
  if (!out.empty()) require_extension("--out", out, {".csv"});
  const auto saved = open_model(arguments.run.model);
  const auto sites = wild_type_of(saved, arguments.wild_type);
  const auto [mutants, measured] = listed_mutants(arguments, sites);
  const auto scores = mutant_scores(*saved.model, sites, mutants);
  ResultTable table{{"mutant", "score"}};
  for (const auto& mutant : mutants) {
    const double score = scores.data_ptr<double>()[table.rows.size()];
    table.rows.push_back({mutant, std::isnan(score) ? ResultTable::Cell("") : score});
  }
  const auto unscored = scores.isnan().nonzero().flatten();
  if (unscored.numel() > 0) {
    warn(
        fmt::format("{} of {} mutants, such as {}, get no score: they insert or delete residues, change one "
                    "that is not among the model's sites, or use a letter outside its alphabet",
                    unscored.numel(), mutants.size(), mutants[unscored[0].item<int64_t>()]));
  }
  const auto scored = scores.numel() - unscored.numel();
  Outcome outcome{
      {{"mutants", mutants.size()}, {"scored", scored}},
      out.empty() ? table.text() : fmt::format("wrote the scores of {} mutants to {}\n", scored, out)};
  if (out.empty()) {
    for (size_t i = 0; i < mutants.size(); ++i)
      outcome.fields["scores"][mutants[i]] = scores.data_ptr<double>()[i];
  } else {
    save_text(out, table.csv());
    outcome.fields["out"] = out;
  }
  if (!measured.defined()) return outcome;
  const double correlation = detail::spearman(scores, measured);
  outcome.fields["spearman"] = correlation;
  outcome.text += fmt::format("Spearman's correlation with {} is {:.3f}\n", arguments.measured, correlation);
  return outcome;
}

}  // namespace harmonium::cli
