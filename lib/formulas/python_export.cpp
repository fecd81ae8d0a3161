#include <ranges>

#include "formulas/closed_forms.hpp"
#include "formulas/python_writer.hpp"
#include "harmonium/autoencoder_module.hpp"
#include "harmonium/formulas.hpp"
#include "model/naming.hpp"
#include "util/text.hpp"

namespace harmonium {
namespace detail {

extern const char* const python_helpers;  // The text of helpers.py, which the build embeds.

namespace {

constexpr auto python_preamble =
    R"("""The autoencoder of an energy, and its score matching, as Harmonium derived them.

p is the dictionary of saved arrays, such as safetensors.torch.load_file("model.safetensors").
v has a row for each example, in the data's own units unless preprocessed=True. Results have
the type and the device of v or h, and are differentiable in those and in p.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

MODEL = {}


)";

/// The helpers that `code` calls, directly or not, in their own order.
std::string helpers_for(std::string code) {
  const std::string_view all = python_helpers;
  std::vector<std::string_view> functions;
  for (auto start = all.find("\ndef _"); start != std::string_view::npos;) {
    const auto end = all.find("\ndef _", start + 1);
    functions.push_back(trim(all.substr(start, end - start)));
    start = end;
  }
  std::string needed;
  for (const auto function : std::views::reverse(functions)) {  // Each calls earlier ones only.
    if (code.find(function.substr(4, function.find('(') - 3)) == std::string::npos) continue;
    code += function;
    needed.insert(0, fmt::format("\n\n{}\n", function));
  }
  return needed;
}

std::string indented(const std::vector<std::string>& lines) {
  return fmt::format("    {}\n", fmt::join(lines, "\n    "));
}

/// `_preprocess` and `_unprocess`, as `Preprocessing` does them.
std::string preprocessing_functions(const Preprocessing& preprocessing) {
  std::vector<std::string> forward, back;
  for (size_t i = 0; const auto& [kind, settings, arrays] : preprocessing.steps()) {
    const auto array = [&, step = i++](const char* name) {
      return fmt::format("p[\"preprocessing/{}/{}\"]", step, name);
    };
    const auto setting = [&](const char* name) { return python_number(settings.at(name)); };
    const auto add = [&](const std::string& there, const std::string& and_back = "") {
      forward.push_back("v = " + there);
      if (!and_back.empty()) back.insert(back.begin(), "v = " + and_back);
    };
    if (kind == "threshold" || kind == "bernoulli") back.clear();
    if (kind == "columns" || kind == "label") {
      const auto* refusal = "raise NotImplementedError(\"give one-hot rows, with preprocessed=True\")";
      return fmt::format("def _preprocess(v, p):\n    {0}\n\n\ndef _unprocess(v, p):\n    {0}\n\n\n",
                         refusal);
    }
    if (kind == "dequantise") add("v + torch.rand_like(v)");
    if (kind == "divide") add("v / " + setting("by"), "v * " + setting("by"));
    if (kind == "threshold") add(fmt::format("(v > {}).to(v)", setting("level")));
    if (kind == "bernoulli") add(fmt::format("(torch.rand_like(v) < v / {}).to(v)", setting("greatest")));
    if (kind == "spins") add("torch.where(v == 0, -1, v)", "(v + 1) / 2");
    if (kind == "standardise")
      add(fmt::format("(v - {}) / {}", array("mean"), array("deviation")),
          fmt::format("v * {} + {}", array("deviation"), array("mean")));
    if (arrays.contains("forward"))
      add(fmt::format("(v - {}) @ {}", array("mean"), array("forward")),
          fmt::format("v @ {} + {}", array("backward"), array("mean")));
  }
  forward.emplace_back("return v");
  back.emplace_back("return v");
  return fmt::format("def _preprocess(v, p):\n{}\n\ndef _unprocess(v, p):\n{}\n\n", indented(forward),
                     indented(back));
}

class PythonModule {
 public:
  /// `def NAME(x, p)` of rows in the model's own space, which gives the values side by side.
  void add_core(const std::string& name, const char* input, const ClosedForms::Quantity& quantity) {
    text_ += fmt::format("def {}({}, p):\n", name, input);
    if (quantity.values.empty()) {
      text_ += fmt::format("    raise NotImplementedError({})\n\n\n",
                           python_string("no closed form: " + quantity.reason));
      return;
    }
    any_ = true;
    auto [statements, results, numbers_per_row] = writer_.body(quantity.values);
    statements.push_back(fmt::format("return _side_by_side({}, {})", input, fmt::join(results, ", ")));
    if (indented(statements).find("zeros(") != std::string::npos)
      statements.insert(statements.begin(), fmt::format("zeros = {}.new_zeros", input));
    text_ += indented(statements) + "\n\n";
    numbers_per_row_[name.substr(0, name.find('_', 1))] =
        std::max(numbers_per_row_[name.substr(0, name.find('_', 1))], numbers_per_row);
  }

  void add_chain(const std::string& name, const char* input, const std::vector<std::string>& functions) {
    text_ += fmt::format("def {}({}, p):\n", name, input);
    for (const auto& function : functions) text_ += fmt::format("    {0} = {1}({0}, p)\n", input, function);
    text_ += fmt::format("    return {}\n\n\n", input);
  }

  std::string finished(const SavedModel& saved) {
    if (!any_) fail("{} has no closed form to export; explain gives the reasons", title_of(*saved.model));
    std::vector<std::string> blocks;
    for (const auto& block : saved.model->visible_layer())
      blocks.push_back(python_tuple({block.units.count(), block.units.states}));
    const auto chunk = [&](const char* name) {
      return std::max<int64_t>(1, (1 << 24) / std::max<int64_t>(1, numbers_per_row_[name]));
    };
    const auto code = fmt::format(R"(def free_energy(v, p, preprocessed=False):
    """F(v), for each row."""
    return _by_chunks(_free, *_visible(v, p, preprocessed), {})[:, 0]


def encode(v, p, preprocessed=False):
    """E[h|v], with the hidden blocks side by side."""
    return _by_chunks(_encode, *_visible(v, p, preprocessed), {})


def decode(h, p, preprocessed=False):
    """E[v|h]."""
    h, p = _rows_and_arrays(h, p)
    v = _by_chunks(_decode, h, p, {})
    return v if preprocessed else _unprocess(v, p)


def score_terms(v, p, preprocessed=False):
    """The error, the variance and the curvature, for each row."""
    return _by_chunks(_terms, *_visible(v, p, preprocessed), {}).unbind(1)


{}{}def _visible(v, p, preprocessed):
    v, p = _rows_and_arrays(v, p)
    return _as_units(v if preprocessed else _preprocess(v, p), [{}]), p
)",
                                  chunk("_free"), chunk("_encode"), chunk("_decode"), chunk("_terms"), text_,
                                  preprocessing_functions(saved.preprocessing), fmt::join(blocks, ", "));
    const auto constants =
        writer_.constants().empty() ? "" : fmt::format("\n\n{}\n", fmt::join(writer_.constants(), "\n"));
    return fmt::format(python_preamble, python_string(saved.name)) + code + helpers_for(code + constants) +
           constants;
  }

 private:
  PythonWriter writer_;
  std::string text_;
  std::map<std::string, int64_t> numbers_per_row_;
  bool any_ = false;
};

}  // namespace
}  // namespace detail

std::string formulas_as_python(const SavedModel& saved) {
  using detail::ClosedForms;
  detail::PythonModule module;
  const auto* stack = dynamic_cast<const Autoencoder*>(saved.model.get());
  if (stack == nullptr) {
    const ClosedForms forms(*saved.model, *saved.model, /*guarded=*/true);
    module.add_core("_free", "v", forms.free_energy);
    module.add_core("_encode", "v", forms.encoder);
    module.add_core("_decode", "h", forms.decoder);
    module.add_core("_terms", "v", forms.terms);
    return module.finished(saved);
  }
  std::vector<std::string> encoders, decoders;
  for (size_t k = 0; k < stack->layers().size(); ++k) {
    module.add_core(encoders.emplace_back(fmt::format("_encode_{}", k + 1)), "v",
                    ClosedForms(*stack->layers()[k], *stack, true).encoder);
    module.add_core(*decoders.insert(decoders.begin(), fmt::format("_decode_{}", k + 1)), "h",
                    ClosedForms(*stack->decoders()[k], *stack, true).decoder);
  }
  module.add_chain("_encode", "v", encoders);
  module.add_chain("_decode", "h", decoders);
  for (const auto* name : {"_free", "_terms"})
    module.add_core(name, "v", {{}, "a stack has no energy of its own"});
  return module.finished(saved);
}

}  // namespace harmonium
