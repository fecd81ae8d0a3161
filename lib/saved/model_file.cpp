#include "saved/model_file.hpp"

#include <nlohmann/json.hpp>

#include "derive/stack.hpp"
#include "files/safetensors.hpp"
#include "model/extra_state.hpp"
#include "model/layer.hpp"
#include "registry/registry.hpp"
#include "saved/allocation_limit.hpp"

namespace harmonium {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sites, alphabet, reference, numbers, focused, columns, width)

namespace {

using detail::fail;
using nlohmann::json;

constexpr auto format = "harmonium-model";
constexpr std::string_view built_in_prefix = "harmonium/";

json describe_blocks(const Model& model) {
  const auto describe = [](const Layer& layer) {
    auto blocks = json::array();
    for (const auto& [name, units, offset] : layer) {
      blocks.push_back(
          {{"name", name}, {"support", units.support}, {"shape", units.shape}, {"states", units.states}});
    }
    return blocks;
  };
  return {{"visible", describe(model.visible_layer())}, {"hidden", describe(model.hidden_layer())}};
}

std::string array_name(size_t step, const std::string& name) {
  return fmt::format("preprocessing/{}/{}", step, name);
}

std::optional<Sites> read_sites(const detail::TensorFile& file) {
  if (!file.metadata.contains("sites")) return std::nullopt;
  auto sites = json::parse(file.metadata.at("sites")).get<Sites>();
  if (sites.reference.size() != sites.columns.size() || sites.numbers.size() != sites.columns.size() ||
      sites.columns.empty() || std::ranges::min(sites.columns) < 0 ||
      std::ranges::max(sites.columns) >= sites.width)
    fail("the description of the alignment's sites is damaged");
  return sites;
}

Preprocessing read_preprocessing(const detail::TensorFile& file) {
  const auto described = json::parse(file.metadata.at("preprocessing"));
  std::vector<Preprocessing::Step> steps;
  for (const auto& entry : described.at("steps")) {
    Preprocessing::Step step{entry.at("kind"), entry.at("settings")};
    const auto prefix = array_name(steps.size(), "");
    for (const auto& [name, array] : file.tensors) {
      if (name.starts_with(prefix)) step.arrays[name.substr(prefix.size())] = array;
    }
    steps.push_back(std::move(step));
  }
  return {
      std::move(steps),
      described.at("input_shape"),
      described.at("column_names"),
      {described.value("reader", 1), described.value("peak", 0.0), read_sites(file),
       described.value("missing", ""),
       described.contains("first_index") ? std::optional<int64_t>(described["first_index"]) : std::nullopt,
       described.value("fingerprint", "")}};
}

/// Options that were edited could ask for any amount of memory.
std::shared_ptr<Model> rebuilt(const SavedModel& saved, const detail::TensorFile& file) {
  size_t most = size_t{1} << 24U;
  for (const auto& [name, array] : file.tensors) most += 16 * array.nbytes();
  const detail::AllocationLimit limit([&](size_t bytes) {
    if (bytes > most)
      fail(
          "its options {} ask for a far larger model than its arrays hold; the file is damaged, or was "
          "edited",
          file.metadata.at("options"));
  });
  return make_model(saved.name, saved.options);
}

void load_arrays(const SavedModel& saved, const NamedTensors& arrays) {
  const auto state = detail::named_state(*saved.model);
  for (const auto& [name, array] : arrays) {
    if (name.starts_with("preprocessing/") || (name.starts_with("extra/") && !state.contains(name))) continue;
    if (!state.contains(name))
      fail("model '{}' has no place for the saved '{}'; use the program that saved it", saved.name, name);
    state.at(name).set_data(state.at(name).to(array.dtype()));
  }
  detail::load_state(*saved.model, arrays);
}

SavedModel read_model(const detail::TensorFile& file) {
  detail::require_format(file, format);
  const auto& metadata = file.metadata;
  SavedModel saved{metadata.at("model"), {}, nullptr, read_preprocessing(file)};
  if (metadata.at("built_in") == "true") saved.name.insert(0, built_in_prefix);
  if (detail::full_model_name(saved.name) != saved.name) {
    fail("model '{}' is a user's own, not the built-in one; open it with the program that defines it",
         saved.name);
  }
  for (const auto& [name, value] :
       json::parse(metadata.at("options")).get<std::map<std::string, std::string>>()) {
    saved.options.set(name, value);
  }
  if (metadata.contains("training_noise")) saved.training_noise = json::parse(metadata.at("training_noise"));
  saved.model = rebuilt(saved, file);
  if (describe_blocks(*saved.model) != json::parse(metadata.at("blocks"))) {
    fail("model '{}' now declares other blocks than it was saved with ({}); use the program that saved it",
         saved.name, metadata.at("blocks"));
  }
  detail::restore_with_extra_state(*saved.model, file.tensors, "", [&] { load_arrays(saved, file.tensors); });
  if (metadata.contains("assume_smooth")) {
    saved.model->assume_smooth();
    for (auto* part : detail::energies_in(*saved.model)) part->assume_smooth();
  }
  return saved;
}

}  // namespace

void save_model(const std::filesystem::path& file, const SavedModel& saved) {
  detail::TensorFile content{detail::named_state(*saved.model), {}};
  content.tensors.merge(detail::extra_state_of(*saved.model));
  auto steps = json::array();
  for (const auto& step : saved.preprocessing.steps()) {
    for (const auto& [name, array] : step.arrays) content.tensors[array_name(steps.size(), name)] = array;
    steps.push_back({{"kind", step.kind}, {"settings", step.settings}});
  }
  auto options = saved.options.given();
  options.insert(saved.options.used().begin(), saved.options.used().end());
  const auto name = detail::full_model_name(saved.name);
  const bool built_in = name.starts_with(built_in_prefix);
  const auto& origin = saved.preprocessing.origin();
  json described{{"input_shape", saved.preprocessing.input_shape()},
                 {"column_names", saved.preprocessing.column_names()},
                 {"reader", origin.reader},
                 {"peak", origin.peak},
                 {"missing", origin.missing},
                 {"fingerprint", origin.fingerprint},
                 {"steps", steps}};
  if (origin.first_index) described["first_index"] = *origin.first_index;
  content.metadata = {{"model", name.substr(built_in ? built_in_prefix.size() : 0)},
                      {"built_in", built_in ? "true" : "false"},
                      {"options", json(options).dump()},
                      {"blocks", describe_blocks(*saved.model).dump()},
                      {"preprocessing", described.dump(-1, ' ', false, json::error_handler_t::replace)}};
  if (std::ranges::any_of(detail::energies_in(*saved.model), &Model::is_assumed_smooth))
    content.metadata["assume_smooth"] = "true";
  if (saved.training_noise > 0) content.metadata["training_noise"] = json(saved.training_noise).dump();
  if (const auto& sites = saved.preprocessing.origin().sites)
    content.metadata["sites"] = json(*sites).dump(-1, ' ', false, json::error_handler_t::replace);
  detail::stamp_format(content, format);
  detail::write_file(file, detail::format_safetensors(content));
}

SavedModel load_model(const std::filesystem::path& path) {
  const auto file = std::filesystem::is_directory(path) ? path / "model.safetensors" : path;
  const auto bytes = detail::read_file(file);
  return detail::naming_file(file, [&] {
    try {
      return read_model(detail::parse_safetensors(bytes));
    } catch (const json::exception& error) {
      fail("the model's description is damaged ({})", error.what());
    } catch (const std::out_of_range&) {
      fail("the model's description is incomplete; the file is damaged");
    }
  });
}

bool detail::is_saved_model(const std::filesystem::path& path) {
  if (std::filesystem::is_directory(path)) return true;
  const auto bytes = read_file(path);
  if (!is_safetensors(bytes)) return false;
  const auto metadata = naming_file(path, [&] {
    return parse_safetensors(bytes, [](const auto& /*name*/, const auto& /*refusal*/) {}).metadata;
  });
  return metadata.contains("format") && metadata.at("format").starts_with("harmonium");
}

}  // namespace harmonium
