#pragma once

#include "harmonium/data.hpp"

namespace harmonium::detail {

/// Binary 8 × 8 pictures in which each full row and column is lit with probability 1/8, and 1% of the pixels
/// are flipped. The label says whether rows outnumber columns.
Dataset make_bars(int64_t rows, Generator& generator);

/// Points in the plane, in eight Gaussian clusters on a circle, labelled by cluster.
Dataset make_ring(int64_t rows, Generator& generator);

/// Real 8 × 8 pictures of one soft straight edge, with noise. The label is the edge's quarter of the
/// directions.
Dataset make_edges(int64_t rows, Generator& generator);

}  // namespace harmonium::detail
