#pragma once

#include "harmonium/model_file.hpp"

// What was derived from an energy, written out: the free energy, the encoder, the decoder and the theorem's
// terms.
namespace harmonium {

/// In the parameters' own names, for a terminal. Where there is no closed form, it says why.
std::string formulas_as_text(Model& model);
/// A whole document, which needs only amsmath.
std::string formulas_as_latex(Model& model);

/// A module of plain PyTorch with `free_energy(v, p)`, `encode(v, p)`, `decode(h, p)` and `score_terms(v,
/// p)`, where `p` holds the saved arrays. Refuses a model for which none has a closed form.
std::string formulas_as_python(const SavedModel& saved);

}  // namespace harmonium
