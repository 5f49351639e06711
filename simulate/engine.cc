#include "simulate/engine.h"

#include <elf.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "binary/elf_file.h"
#include "os/environment.h"

namespace stallprof::simulate {

absl::StatusOr<Engine> FindEngine(const collect::Program& program) {
  const std::filesystem::path directory = os::OwnFile("valgrind");
  if (access((directory / "stallprof-amd64-linux").c_str(), X_OK) != 0) {
    return absl::FailedPreconditionError(
        "this stallprof was built without its Valgrind tool, which is for x86-64 only.\nInstall "
        "Valgrind with its headers (valgrind, or valgrind-devel), and build stallprof again.");
  }
  // Debian's `valgrind` is a script that changes the program's libraries and its allocator.
  absl::StatusOr<collect::Program> valgrind = collect::FindProgram("valgrind.bin");
  if (!valgrind.ok()) valgrind = collect::FindProgram("valgrind");
  if (!valgrind.ok()) {
    return absl::FailedPreconditionError(
        "a simulation needs Valgrind, which is not in PATH.\nInstall it, or load its module.");
  }
  const auto unfit = [&program](const char* cause, const char* remedy) {
    return absl::FailedPreconditionError(
        fmt::format("cannot simulate {}: {}.\n{}", program.path.string(), cause, remedy));
  };
  if (access(program.path.c_str(), R_OK) != 0) {
    return unfit("Valgrind must read it", "Simulate a copy that you may read.");
  }
  const std::unique_ptr<binary::ElfFile> elf = binary::ElfFile::Open(program.path);
  if (elf != nullptr && elf->machine() != EM_X86_64) {
    return unfit("it is not an x86-64 program", "Build it for x86-64.");
  }
  if (elf != nullptr && (elf->Needs("libasan") || elf->Needs("libtsan") ||
                         elf->Exports("__asan_init") || elf->Exports("__tsan_init"))) {
    return unfit("its sanitizer does not work under Valgrind", "Build it without -fsanitize.");
  }
  return Engine{*valgrind, directory};
}

std::vector<std::string> Engine::Command(const std::filesystem::path& socket,
                                         const std::vector<std::string>& program) const {
  setenv("VALGRIND_LIB", tool_directory.c_str(), 1);
  // By itself Valgrind gives 16 MiB at most, whatever `ulimit -s` says.
  rlimit stack{};
  getrlimit(RLIMIT_STACK, &stack);
  const rlim_t stack_bytes = std::clamp<rlim_t>(stack.rlim_cur, 1 << 20, rlim_t{8} << 30);
  std::vector<std::string> command = {
      valgrind.path, "--command-line-only=yes", "--tool=stallprof",
      "--simulator=" + socket.string(), "--quiet", "--vgdb=no", "--trace-children=yes",
      // Valgrind refuses set-uid programs; these are the usual ones.
      "--trace-children-skip=*/sudo,*/su,*/ssh,*/srun,*/mount", "--fair-sched=try",
      "--max-threads=1024", fmt::format("--main-stacksize={}", stack_bytes), "--"};
  command.insert(command.end(), program.begin(), program.end());
  return command;
}

}  // namespace stallprof::simulate
