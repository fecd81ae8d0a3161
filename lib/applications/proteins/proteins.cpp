// What a run does for an alignment.
#include "applications/proteins/alignment.hpp"
#include "applications/proteins/alignment_text.hpp"
#include "data/load.hpp"
#include "registry/trial_options.hpp"
#include "rows/chunks.hpp"
#include "runs/application.hpp"
#include "saved/model_spec.hpp"
#include "training/holes.hpp"
#include "training/penalties.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

std::optional<Dataset> read_sequences(std::string_view bytes, std::string_view start,
                                      const std::string& extension, const ReadOptions& options) {
  if (is_alignment(start) ||
      is_bare_alignment(start, extension == ".aln" || !options.alphabet.empty() || options.sites))
    return read_alignment(bytes, options);
  if (!options.focus.empty() || !options.alphabet.empty() || options.ignore_gaps)
    fail("--focus, --alphabet and --ignore-gaps are for alignments, which begin with >NAME or # STOCKHOLM");
  return std::nullopt;
}

bool takes_option(const ModelSpec& model, const std::string& option) {
  const FixedDraws aside(0);
  try {
    return trial_options(model_name(model), {}).has(option);
  } catch (const std::exception&) {
    return false;  // A fault of the model shows again when the real one is made.
  }
}

class Proteins : public Application {
 public:
  void fit_steps(const DataSpec& /*spec*/, const Layer& visible, const TrainingDefaults& /*defaults*/,
                 Dataset& raw, Steps& /*steps*/) const override {
    if (raw.sites && !visible.empty() && visible.front().units.states == 1)
      fail("an alignment needs a model of one-hot units, such as potts or sequence-rbm");
  }

  void size_model(const TrainingDefaults& defaults, const Preprocessing& /*steps*/, const Dataset& ready,
                  ModelSpec& model) const override {
    if (ready.sites && !model.options.has("states") &&
        (defaults.reads_states || takes_option(model, "states")))
      model.options.set("states", ready.sites->alphabet.size());
  }

  void settle(RunInputs& inputs) const override {
    const auto& sites = inputs.data.sites;
    if (sites && ignores_gaps(*sites) && has_holes(inputs.data) &&
        can_skip_missing(*inputs.saved.model, *inputs.objective))
      inputs.spec.training.skip_missing = true;
  }

  std::vector<std::string> describe(const RunInputs& inputs) const override {
    const auto& sites = inputs.data.sites;
    if (!sites) return {};
    return {fmt::format("the alignment has the letters {}, and {:.1f} effective sequences to train on",
                        sites->alphabet, total_weight(inputs.data))};
  }
};

const bool runs_proteins = register_reader({.text = read_sequences}) && register_application<Proteins>();

}  // namespace
}  // namespace harmonium::detail
