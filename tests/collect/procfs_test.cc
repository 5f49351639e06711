#include "os/procfs.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "collect/attach/target.h"
#include "tests/scratch_directory.h"

namespace stallprof::collect::attach {
namespace {

using testing::HasSubstr;

// A synthetic /proc with process 7.
class SyntheticProc : public testing::Test {
 protected:
  void Write(const std::string& file, const std::string& text) {
    const std::filesystem::path path = directory_.path() / "7" / file;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
  }

  ScratchDirectory directory_;
  os::Procfs procfs_{directory_.path()};
};

TEST_F(SyntheticProc, KernelThreadIsRefused) {
  Write("status", "Name:\tkworker/0:1\nTgid:\t7\nUid:\t0\t0\t0\t0\n");
  Write("task/7/stat", "7 (kworker/0:1) I 2 0 0 0 -1 69238880 0 0 0 0 0 12 0 0 20 0 1 0 5 0 0");
  EXPECT_THAT(std::string(CheckIsProcess(procfs_, 7).message()),
              HasSubstr("kworker/0:1 is a kernel thread"));
}

TEST_F(SyntheticProc, ClocksComeFromTicksWhereTheKernelKeepsNoSchedstat) {
  Write("task/7/stat", "7 (a) Z (b) R 1 7 7 0 -1 4194304 90 0 0 0 300 100 5 5 20 0 1 0 5 0 0");
  const std::uint64_t tick_ns = 1'000'000'000 / sysconf(_SC_CLK_TCK);
  recording::CpuClocks clocks{};
  EXPECT_TRUE(UpdateClocks(procfs_, 7, 7, clocks));
  EXPECT_EQ(clocks.total_ns, 400 * tick_ns);
  EXPECT_EQ(clocks.kernel_tick_ns, 100 * tick_ns);
  EXPECT_EQ(procfs_.Status(7, 7)->name, "a) Z (b");
}

TEST_F(SyntheticProc, FieldsAreThoseOfTheManualPage) {
  // From the fourth on, each holds its own number in proc(5).
  Write("stat", "7 (a b) Z 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25\n");
  const std::uint64_t tick_ns = 1'000'000'000 / sysconf(_SC_CLK_TCK);
  EXPECT_THAT(procfs_.Status(7),
              testing::Optional(testing::FieldsAre("a b", true, false, 14 * tick_ns, 15 * tick_ns,
                                                   10, 12, 22, 20, 24 * sysconf(_SC_PAGESIZE))));
  Write("stat", "7 (a b) Z 4 5 6 7");
  EXPECT_FALSE(procfs_.Status(7));
}

TEST_F(SyntheticProc, AProcessNameCannotPassForAField) {
  Write("status", "Name:\tUid: 0\nUidMap:\t1\nUid:\t1000\t0\t0\t0\n");
  EXPECT_EQ(procfs_.StatusField(7, "Uid"), 1000);
  EXPECT_FALSE(procfs_.StatusField(7, "VmSize"));
}

TEST_F(SyntheticProc, ProgramsMappingsComeFirstWhereverItLies) {
  Write("maps",
        "1000-2000 r-xp 00003000 fe:01 11          /lib/libc.so\n"
        "2000-3000 rw-p 00000000 00:00 0 \n"
        "5000-6000 r-xp 00001000 fe:01 12          /my app (deleted)\n");
  std::filesystem::create_symlink("/my app (deleted)", directory_.path() / "7/exe");
  using testing::FieldsAre;
  EXPECT_THAT(procfs_.Mappings(7),
              testing::ElementsAre(
                  FieldsAre(0x5000, 0x6000, 0x1000, 12, true, "/my app (deleted)", 0xfe, 1),
                  FieldsAre(0x1000, 0x2000, 0x3000, 11, true, "/lib/libc.so", 0xfe, 1),
                  FieldsAre(0x2000, 0x3000, 0, 0, false, "", 0, 0)));
}

}  // namespace
}  // namespace stallprof::collect::attach
