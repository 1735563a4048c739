#include "scheduler/host/environment.h"

#include <google/protobuf/text_format.h>

#include <cstdlib>

#include "absl/strings/numbers.h"
#include "kernels/base/error.h"
#include "scheduler/rpc/token.h"

namespace lockstep {

std::optional<std::string> TextInEnvironment(const char* name) {
  const char* text = std::getenv(name);
  if (text == nullptr || *text == '\0') return std::nullopt;
  return text;
}

std::optional<int> NumberInEnvironment(const char* name) {
  const std::optional<std::string> text = TextInEnvironment(name);
  if (!text) return std::nullopt;
  int number = 0;
  if (!absl::SimpleAtoi(*text, &number) || number < 0)
    throw BadInput(name, " is not a whole number: \"", *text, "\"");
  return number;
}

std::string TokenInEnvironment() {
  std::string token = TextInEnvironment(kTokenVariable).value_or("");
  if (!IsToken(token)) {
    throw BadInput(kTokenVariable,
                   " must hold the job's token, of 16 to 256 printable characters. ",
                   "trainctl launch sets it for the workers that it starts");
  }
  return token;
}

proto::Seat SeatInEnvironment() {
  constexpr const char* kUnbidden = "dial_seconds: 10 patience_seconds: 600";
  proto::Seat seat;
  google::protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);  // The coordinator is the one to say that the builds differ.
  if (!parser.ParseFromString(TextInEnvironment(kSeatVariable).value_or(kUnbidden), &seat))
    throw BadInput(kSeatVariable, " is for trainctl to set");
  return seat;
}

std::string SeatText(const proto::Seat& seat) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  std::string text;
  printer.PrintToString(seat, &text);
  return text;
}

std::map<std::string, std::string> TransportEnvironment(const std::string& interface) {
  std::map<std::string, std::string> environment;
  // A worker's groups overlap, and may deadlock unless their kernels start in the host's order.
  if (!TextInEnvironment("NCCL_LAUNCH_ORDER_IMPLICIT"))
    environment["NCCL_LAUNCH_ORDER_IMPLICIT"] = "1";
  // It would register whole arenas, and is reported to hang graphs that mix small and large calls.
  if (!TextInEnvironment("NCCL_GRAPH_REGISTER")) environment["NCCL_GRAPH_REGISTER"] = "0";
  if (interface.empty()) return environment;
  if (!TextInEnvironment("NCCL_SOCKET_IFNAME")) environment["NCCL_SOCKET_IFNAME"] = "=" + interface;
  if (!TextInEnvironment("OMPI_MCA_btl_tcp_if_include") &&
      !TextInEnvironment("OMPI_MCA_btl_tcp_if_exclude"))
    environment["OMPI_MCA_btl_tcp_if_include"] = interface;
  return environment;
}

}  // namespace lockstep
