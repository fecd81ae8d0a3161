#include "splits.hpp"

#include "data/named.hpp"
#include "files/bytes.hpp"
#include "files/digest.hpp"
#include "util/random.hpp"
#include "util/text.hpp"

namespace harmonium::cli {
namespace {

/// Labels or weights that come from a file of their own belong to the training rows alone.
std::string inherit(const std::string& own, const std::string& training) {
  return !own.empty() || std::filesystem::exists(training.substr(0, training.rfind(':'))) ? own : training;
}

}  // namespace

Splits read_splits(const Arguments& arguments, bool with_test) {
  Splits splits{load_data(arguments.data, arguments.reading), {}, {}};
  const auto named = detail::find_named(arguments.data);
  const auto held_out = [&](const std::string& name, std::string source, const std::string& labels,
                            const std::string& weights) {
    Dataset part;
    if (const auto fraction = detail::parse<double>(source)) {
      std::tie(splits.training, part) = split(splits.training, *fraction, arguments.seed);
      return part;
    }
    const bool disjoint = named && (named->split == "train" || (named->split == "full" && name == "test"));
    if (source.empty() && disjoint && std::ranges::count(named->set->splits, name) > 0)
      source = named->name + ":" + name;
    auto reading = arguments.reading;
    reading.labels = inherit(labels, reading.labels);
    reading.weights = inherit(weights, reading.weights);
    return source.empty() || source == "none" ? part : load_data(source, reading);
  };
  splits.validation =
      held_out("validation", arguments.validation, arguments.validation_labels, arguments.validation_weights);
  if (splits.training.weights.defined() && splits.validation.rows() > 0 &&
      !splits.validation.weights.defined()) {
    warn("the training rows have weights and the validation rows none; give them with --validation-weights");
  }
  if (with_test) splits.test = held_out("test", arguments.test, arguments.test_labels, "");
  return splits;
}

Splits preprocessed(const Preprocessing& preprocessing, Splits raw, uint64_t seed) {
  const auto apply = [&](Dataset& part, uint64_t own_seed) {
    if (part.rows() > 0) part = preprocessing.apply(part, own_seed);
  };
  apply(raw.training, seed);
  apply(raw.validation, detail::derive_seed(seed, detail::Stream::validation));
  apply(raw.test, detail::derive_seed(seed, detail::Stream::validation, 1));
  return raw;
}

std::string checksum(const Dataset& data) {
  auto parts = data.pictures;
  parts.insert(parts.end(), {data.values, data.weights});
  std::string digests;
  for (const auto& part : parts) {
    if (!part.defined()) continue;
    digests += fmt::format("{}{}", part.sizes().vec(),
                           detail::digest(detail::bytes_of(part.contiguous()), "SHA256"));
  }
  return detail::digest(digests, "SHA256").substr(0, 16);
}

}  // namespace harmonium::cli
