#include "formulas/closed_forms.hpp"
#include "formulas/index_writer.hpp"
#include "harmonium/autoencoder_module.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

std::vector<Passage> passages_of(Model& model, const Notation& notation) {
  const ClosedForms forms(model, model, /*guarded=*/false);
  struct Part {
    const char* title;
    const ClosedForms::Quantity& quantity;
    std::vector<std::string> words;
  };
  const std::array<Part, 4> parts{
      {{"free energy", forms.free_energy, {"F"}},
       {"encoder, E[h|v]", forms.encoder, {}},
       {"decoder, E[v|h]", forms.decoder, {}},
       {"score matching = error + variance − curvature", forms.terms, {"error", "variance", "curvature"}}}};
  Formulas all;
  for (const auto& part : parts) std::ranges::copy(part.quantity.values, std::back_inserter(all));
  IndexWriter writer(notation, all, width(model.visible_layer()));

  std::vector<Passage> passages;
  for (const auto& [title, quantity, words] : parts) {
    auto& passage = passages.emplace_back(title);
    if (quantity.values.empty())
      passage.note =
          fmt::format("{}: {}. ", quantity.applies ? "No closed form" : "Does not apply", quantity.reason);
    for (size_t i = 0; i < quantity.values.size(); ++i) {
      constexpr int64_t longest = 160;
      const auto word = words.empty() ? "mean" : words[i];
      if (writer.length(quantity.values[i]) > longest) {
        passage.note +=
            fmt::format("The closed form of the {} is too long to read; the export to Python has it. ",
                        word == "F" ? title : word);
      } else {
        std::ranges::copy(writer.equations(quantity.values[i], word), std::back_inserter(passage.equations));
      }
    }
    if (&quantity == &forms.terms && forms.error_is_scaled_reconstruction)
      passage.note += "g is the error of the reconstruction, times the precision of p(v|ĥ). ";
    passage.note += writer.legend();
    if (passage.note.ends_with(' ')) passage.note.pop_back();
  }
  return passages;
}

}  // namespace

std::vector<Passage> typeset(Model& model, const Notation& notation) {
  const auto* stack = dynamic_cast<const Autoencoder*>(&model);
  if (stack == nullptr) return passages_of(model, notation);
  std::vector<Passage> all;
  for (size_t k = 0; k < stack->layers().size(); ++k) {
    for (auto& passage : passages_of(*stack->layers()[k], notation)) {
      passage.title = fmt::format("layer {}: {}", k + 1, passage.title);
      all.push_back(passage);
    }
  }
  return all;
}

}  // namespace harmonium::detail
