#pragma once

#include "rows/visible_data.hpp"

// A Stein residual is a function of a row whose mean under the model is zero, whatever the other units hold.
// Each comes from one unit and one test function ψ, and is positive where the unit lies high:
//   continuous  −[ψ·(div G + Gs) + G∇ψ], with the score s and the support's metric G
//   counts      σ(−Δ₋F)·ψ(x − ½) − σ(−Δ₊F)·ψ(x + ½), with the changes in F of a step down and up
//   discrete    x − p(x | the other units), for each state
namespace harmonium::detail {

/// Tensors are on the CPU. Each residual is times its row's weight, and scaled to a variance of about 1.
struct SteinResiduals {
  /// Spheres or simplices. Their coordinates are one unit, so a residual's mean given another is not zero.
  struct Points {
    Units units;
    int64_t first;  ///< Among the leading residuals.
    Tensor values;
  };

  /// [rows, residuals]. The leading ones have the smoothest ψ, and there is one for each of the statistics.
  /// The rest have waves of several lengths.
  Tensor values;
  /// The variance that the model expects of each, [residuals]; zero for continuous units. Unlike the rows'
  /// own, it knows of rare states that happen not to occur.
  Tensor variances;
  Tensor columns;  ///< The file's column of each, [residuals].
  Tensor units;    ///< The unit of each, [residuals], counted from 0.

  Tensor statistics;     ///< The units' values, standardised, [rows, leading]. An angle has two.
  Tensor row_variances;  ///< What each row adds to `variances`, [rows, leading].
  Tensor context;        ///< Standardised, [rows, context width].

  std::vector<Points> points;
  Tensor weights;           ///< [rows, 1]
  Tensor residual_scales;   ///< That the leading residuals were divided by.
  Tensor statistic_scales;  ///< Likewise.
};

/// Hidden units that cannot be summed out are drawn, since the same identities hold given them.
SteinResiduals stein_residuals(Model& model, const VisibleData& data, Generator& generator);

}  // namespace harmonium::detail
