#include "data/raw_table.hpp"
#include "data/splits.hpp"
#include "harmonium/model_spec.hpp"

namespace harmonium {

Splits prepare(SavedModel& saved, const DataSpec& spec, Splits raw, uint64_t seed) {
  const bool asked = detail::asks_for_preprocessing(spec);
  if (saved.preprocessing.steps().empty()) {
    raw = preprocessed(saved.preprocessing, raw, 0);  // orders the columns
    auto own = spec;
    own.reading = detail::reading_for(saved.preprocessing, spec.reading);
    if (saved.preprocessing.origin().sites) raw.training.sites = saved.preprocessing.origin().sites;
    saved.preprocessing = detail::fit_preprocessing(own, raw.training, saved.model->visible_layer(), seed);
  } else if (spec.preprocessed) {
    return asked ? preprocessed(detail::fit_preprocessing(spec, raw.training, {}, seed), raw, seed) : raw;
  } else if (asked) {
    warn(
        "the model's saved preprocessing is applied, not that of the flags; add --preprocessed to use the "
        "flags instead");
  }
  return preprocessed(saved.preprocessing, raw, seed);
}

Dataset load_for(SavedModel& saved, const DataSpec& spec, uint64_t seed) {
  const auto reading = detail::reading_for(
      spec.preprocessed ? saved.preprocessing.with_steps({}) : saved.preprocessing, spec.reading);
  return prepare(saved, spec, {load_data(spec.source, reading)}, seed).training;
}

}  // namespace harmonium
