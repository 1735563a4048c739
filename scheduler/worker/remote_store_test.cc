#include "scheduler/worker/remote_store.h"

#include <gmock/gmock.h>

#include <future>

#include "kernels/base/file/test_folder.h"
#include "scheduler/worker/recording_channel.h"

namespace lockstep {
namespace {

class RemoteStoreTest : public ::testing::Test {
 protected:
  RecordingChannel channel_;
  Uplink uplink_{channel_};
  RemoteStore store_{uplink_};
  std::future<std::string> value_ =
      std::async(std::launch::async, [this] { return store_.Get("key"); });
};

TEST_F(RemoteStoreTest, GetAsksAndWaitsForTheAnswer) {
  EXPECT_EQ(channel_.Await(1).front().store_get(), "key");
  proto::StoreEntry entry;
  entry.set_key("key");
  entry.set_value("value");
  store_.Deliver(entry);
  EXPECT_EQ(value_.get(), "value");
}

TEST_F(RemoteStoreTest, AbortEndsTheWait) {
  channel_.Await(1);
  store_.Abort();
  EXPECT_THAT(ErrorOf([&] { value_.get(); }, ErrorKind::kAborted), ::testing::HasSubstr("aborted"));
}

}  // namespace
}  // namespace lockstep
