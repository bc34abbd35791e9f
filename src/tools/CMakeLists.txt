lockstep_part(tools
  PUBLIC lockstep::run
  PRIVATE ONNX::onnx_proto protobuf::libprotobuf nlohmann_json::nlohmann_json)
