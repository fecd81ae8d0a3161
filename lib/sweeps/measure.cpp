#include "sweeps/measure.hpp"

#include <span>

#include "evaluation/rows.hpp"
#include "harmonium/registry.hpp"
#include "harmonium/sampled.hpp"
#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium::detail {

const std::vector<std::string>& measuring_commands() {
  static const std::vector<std::string> names{"loglik", "classify", "denoise", "novelty"};
  return names;
}

std::string plain_numbers(std::string_view list) {
  std::vector<std::string> items;
  for (const auto item : split(list, ',')) {
    std::string digits(item);
    std::erase(digits, '_');
    const auto number = parse<double>(digits);
    items.push_back(number ? fmt::to_string(*number) : std::string(item));
  }
  return fmt::to_string(fmt::join(items, ","));
}

std::string plain_key(const std::string& key) {
  // What a flag that is absent means in format version 1, whatever the defaults become.
  static const std::set<std::string> implied{
      "--method=auto",    "--chains=100", "--temperatures=0",
      "--classifier=svm", "--levels=0.5", "--penalties=0.1,0.03,0.01,0.003,0.001,0.0003,0.0001,1e-05"};
  const auto words = split(key, ' ');
  std::map<std::string, std::string> values;
  for (const auto word : std::span(words).subspan(1)) {
    const auto start = word.find('=') + 1;
    const std::string flag(word.substr(0, start));
    const auto value = plain_numbers(word.substr(start));
    values[flag] =
        flag == "--levels=" ? value.substr(value.rfind(',') + 1) : value;  // Only the last is measured.
  }
  std::string plain(words.front());
  for (const auto& [flag, value] : values) {
    if (!implied.contains(flag + value)) plain += fmt::format(" {}{}", flag, value);
  }
  return plain;
}

std::string Measure::key() const {
  const auto& [loglik, classify, denoise_level, novelty_level] = options;
  if (name == "loglik")
    return plain_key(fmt::format("loglik --method={} --chains={} --temperatures={}", loglik.method,
                                 loglik.chains, loglik.temperatures));
  if (name == "classify")
    return plain_key(fmt::format("classify --classifier={} --penalties={}", classify.kind,
                                 fmt::join(classify.penalties, ",")));
  if (name != "denoise" && name != "novelty") return name;
  return plain_key(fmt::format("{} --levels={}", name, name == "denoise" ? denoise_level : novelty_level));
}

Estimate value_of(const Measure& measure, Model& model, const Splits& data, const Dataset& rows,
                  const RunSpec& run, Earlier& earlier) {
  const auto& [name, options] = measure;
  const auto seed = run.training.seed;
  if (name != "loss" && !is_exact(model))
    warn(
        fmt::format("the measure {} is not exact, since the hidden units cannot be summed out: it rests on "
                    "mean field, and a log-likelihood is a lower bound",
                    name));
  if (name == "loglik") {
    // log Z does not depend on the rows.
    if (const auto [value, error] = earlier.on_validation; std::isfinite(value))
      return {value + mean_free_energy(model, data.validation).value - mean_free_energy(model, rows).value,
              error};
    auto annealing = options.loglik;
    annealing.seed = seed;
    annealing.base_data = data.training;
    const auto result = log_likelihood(model, rows, annealing);
    if (!result.warning.empty()) warn(result.warning);
    return result.log_likelihood;
  }
  if (name == "classify") {
    if (!earlier.classifier)
      earlier.classifier =
          fit_classifier(features(model, data.training), features(model, data.validation), options.classify);
    return {100 * earlier.classifier->error(features(model, rows)).value};
  }
  if (name == "novelty")
    return {novelty(model, rows, {.levels = {options.novelty_level}, .seed = seed}).back().rise.value};
  if (name == "denoise")
    return {denoise(model, rows, {.levels = {options.denoise_level}, .seed = seed}).back().mse.value};
  const auto objective = name == "loss" ? make_objective(run.objective, model, run.objective_options)
                                        : make_objective(name, model);
  return {harmonium::measure(model, *objective, rows, seed).at("loss")};
}

}  // namespace harmonium::detail
