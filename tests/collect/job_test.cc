#include "collect/job.h"

#include <gmock/gmock.h>

#include <map>

namespace stallprof::collect {
namespace {

using testing::_;
using testing::FieldsAre;

Job JobWith(const std::map<std::string, std::string>& variables) {
  return FindJob([&](const char* name) {
    const auto found = variables.find(name);
    return found == variables.end() ? std::nullopt : std::optional(found->second);
  });
}

TEST(Job, RanksComeFromEachLaunchersVariables) {
  EXPECT_THAT(JobWith({{"OMPI_COMM_WORLD_RANK", "3"}, {"OMPI_COMM_WORLD_SIZE", "8"}}),
              FieldsAre(true, 3, 8, _, _));
  EXPECT_THAT(JobWith({{"PMI_RANK", "1"}, {"PMI_SIZE", "2"}}), FieldsAre(true, 1, 2, _, _));
  EXPECT_THAT(JobWith({{"PMIX_RANK", "5"}}), FieldsAre(true, 5, 0, _, _));
  EXPECT_THAT(JobWith({{"SLURM_PROCID", "2"},
                       {"SLURM_NTASKS", "4"},
                       {"SLURM_JOB_ID", "4711"},
                       {"SLURM_STEP_ID", "1"}}),
              FieldsAre(true, 2, 4, _, "4711.1"));
}

TEST(Job, MpirunInsideSlurmGoesByMpirun) {
  const auto on_node = [](const char* node, const char* rank) {
    return JobWith({{"SLURM_PROCID", node},
                    {"SLURM_STEP_ID", "0"},
                    {"OMPI_COMM_WORLD_RANK", rank},
                    {"PMIX_NAMESPACE", "77"}});
  };
  EXPECT_EQ(on_node("1", "9").rank, 9);
  EXPECT_EQ(on_node("1", "9").key, on_node("0", "0").key);
  EXPECT_EQ(on_node("1", "9").id, on_node("0", "0").id);
}

TEST(Job, MpiexecInsideAPmixStepGoesByMpiexec) {
  const auto rank_of = [](const char* job, const char* variable) {
    return JobWith({{"PMIX_RANK", "0"},
                    {"PMIX_NAMESPACE", "outer"},
                    {"MPI_LOCALRANKID", "1"},
                    {"I_MPI_HYDRA_UUID", job},
                    {variable, "5"}});
  };
  EXPECT_EQ(rank_of("a", "PMI_RANK").rank, 5);
  EXPECT_EQ(rank_of("a", "PMI_ID").rank, 5);
  EXPECT_NE(rank_of("a", "PMI_RANK").key, rank_of("b", "PMI_RANK").key);
}

TEST(Job, BatchScriptsAndInteractiveShellsAreNoRanks) {
  EXPECT_FALSE(JobWith({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "64"}}).parallel);
  EXPECT_FALSE(JobWith({{"SLURM_PROCID", "0"}, {"SLURM_STEP_ID", "4294967290"}}).parallel);
  EXPECT_FALSE(JobWith({{"PMI_RANK", "none"}}).parallel);
}

TEST(Job, DifferentJobsHaveDifferentKeys) {
  EXPECT_NE(JobWith({{"PMIX_RANK", "0"}, {"PMIX_NAMESPACE", "a"}}).key,
            JobWith({{"PMIX_RANK", "0"}, {"PMIX_NAMESPACE", "b"}}).key);
  EXPECT_NE(JobWith({}).key, JobWith({}).key);
}

}  // namespace
}  // namespace stallprof::collect
