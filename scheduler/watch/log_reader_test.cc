#include "scheduler/watch/log_reader.h"

#include <gtest/gtest.h>

#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

TEST(LogReader, MergesByTimeKeepsAStackWithItsLineAndWaitsForWholeLines) {
  const std::string first = "2030-01-01 00:00:01.000 one\n2030-01-01 00:00:03.000 th";
  WriteTestFile("logs/a.log", first);
  WriteTestFile("logs/b.log",
                "2030-01-01 00:00:00.000 zero\n2030-01-01 00:00:02.000 two\n  frame\n");
  LogReader reader(TestPath("logs"));
  EXPECT_EQ(reader.TakeLines(false),
            "[b] 2030-01-01 00:00:00.000 zero\n[a] 2030-01-01 00:00:01.000 one\n"
            "[b] 2030-01-01 00:00:02.000 two\n[b]   frame\n");
  WriteTestFile("logs/a.log", first + "ree\nend");
  EXPECT_EQ(reader.TakeLines(false), "[a] 2030-01-01 00:00:03.000 three\n");
  EXPECT_EQ(reader.TakeLines(true), "[a] end\n");
  EXPECT_EQ(reader.TakeLines(true), "");
}

}  // namespace
}  // namespace lockstep
