#pragma once

#include <string_view>

namespace harmonium::ranks {

/// Joins the job if mpirun or srun started this process.
void join();
void leave();

/// Whether a launcher's environment variable, "NAME=VALUE", must be kept from a child that is to run alone.
bool belongs_to_launcher(std::string_view variable);

}  // namespace harmonium::ranks
