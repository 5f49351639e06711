#include "collect/mpi_add_on.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "binary/elf_file.h"
#include "recording/segment.h"

namespace stallprof::collect {
namespace {

struct Abi {
  const char* name;
  std::vector<const char*> libraries;  // Prefixes of their names.
  std::vector<const char*> variables;  // That its job launchers give a rank.
  std::vector<const char*> launchers;  // Where the link called mpirun leads.
};

// The first sign that is found decides, by kind and then in this order.
std::string Guess(const std::filesystem::path& program, const Environment& environment) {
  const std::array<Abi, 2> abis = {{
      {"openmpi",
       {"libmpi.so.40", "libmpi.so.20", "libmpi_mpifh", "libmpi_usempi"},
       {"OMPI_COMM_WORLD_RANK", "SLURM_PMIX_MAPPING_SERV"},
       {"orterun", "prterun", "prte", "mpirun", "mpirun.openmpi"}},
      {"mpich",
       {"libmpi.so.12", "libmpich", "libmpifort", "libmpi_cray", "libmpi_gnu", "libmpi_intel"},
       {"PMI_RANK", "MPI_LOCALRANKID", "PALS_APID"},
       {"mpiexec.hydra"}},
  }};
  const std::unique_ptr<binary::ElfFile> elf = binary::ElfFile::Open(program);
  for (const Abi& abi : abis) {
    const auto is_needed = [&elf](const char* library) { return elf->Needs(library); };
    if (elf != nullptr && std::ranges::any_of(abi.libraries, is_needed)) return abi.name;
  }
  for (const Abi& abi : abis) {
    const auto is_set = [&](const char* variable) { return environment(variable).has_value(); };
    if (std::ranges::any_of(abi.variables, is_set)) return abi.name;
  }
  std::error_code ignored;
  const std::string name = std::filesystem::canonical(program, ignored).filename();
  for (const Abi& abi : abis) {
    if (std::ranges::find(abi.launchers, name) != abi.launchers.end()) return abi.name;
  }
  return "none";
}

}  // namespace

absl::StatusOr<std::optional<MpiAddOn>> ChooseMpiAddOn(const std::filesystem::path& program,
                                                       const std::filesystem::path& folder,
                                                       const Environment& environment) {
  const std::string given = environment("STALLPROF_MPI").value_or("");
  const std::string abi =
      given.empty() ? Guess(program, environment) : absl::AsciiStrToLower(given);
  if (abi == "none") return std::nullopt;
  if (abi != "openmpi" && abi != "mpich") {
    return absl::InvalidArgumentError(fmt::format(
        "STALLPROF_MPI is \"{}\", which names no MPI.\nSet it to openmpi, mpich (also for Intel "
        "MPI, MVAPICH and Cray's) or none.",
        given));
  }
  MpiAddOn add_on{abi, folder / fmt::format("{}{}.so", recording::kMpiAddOnPrefix, abi)};
  if (access(add_on.library.c_str(), R_OK) == 0) return add_on;
  if (given.empty()) return std::nullopt;
  return absl::FailedPreconditionError(
      fmt::format("STALLPROF_MPI asks for {}, but this stallprof was built without its mpi.h.\n"
                  "Install that and build again, or unset STALLPROF_MPI.",
                  abi));
}

}  // namespace stallprof::collect
