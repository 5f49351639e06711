#pragma once

#include <filesystem>

#include "simulate/board.h"
#include "simulate/plan.h"

namespace stallprof::simulate {

// Is the simulator of the image at the other end of `socket`, and ends this process when that has
// ended. Where the image forks, it forks too.
[[noreturn]] void BeSimulator(int socket, const Plan& plan, Board& board,
                              const std::filesystem::path& launch_path);

}  // namespace stallprof::simulate
