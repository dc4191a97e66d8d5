// An Arm NN application with a network of a real size: deep_network LAYERS INFERENCES [LOADS].
// It builds against 20.08 and 23.08. It exits 0 only if all of it ran, and prints the median time of an
// inference in nanoseconds. Like most applications it does not turn profiling on. Variables change that:
//
//   PROFILE    it turns profiling on itself
//   PAUSE_US   the pause after each inference; the default is 20,000
//   BATCH      the rows of the input, which make each layer so many times as long; the default is 1
//   NAME       is added to each layer's name
//   FORK       after each load, a forked child runs so many inferences and ends in the ordinary way
//   LEAK       it exits without destroying its runtime
//   RETRY      it goes on after an inference throws
//   BACKENDS   the folder of Arm NN's backends
#include <armnn/ArmNN.hpp>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <string>
#include <sys/wait.h>
#include <unistd.h>

using namespace armnn;

static std::string Setting(const char* name, const char* otherwise = "")
{
    return std::getenv(name) ? std::getenv(name) : otherwise;
}

static const unsigned batch = std::stoi(Setting("BATCH", "1"));

static TensorInfo Shape(unsigned rows)
{
    TensorInfo info({rows, 64}, DataType::Float32);
#if ARMNN_MAJOR_VERSION > 22
    info.SetConstant();
#endif
    return info;
}

static IConnectableLayer* AddFullyConnected(INetwork& network, const std::string& name)
{
    static const std::vector<float> values(64 * 64, 0.01f);
    const ConstTensor weights(Shape(64), values);
#if ARMNN_MAJOR_VERSION > 22
    auto* layer = network.AddFullyConnectedLayer({}, name.c_str());
    auto& constant = network.AddConstantLayer(weights, ("Constant:" + name).c_str())->GetOutputSlot(0);
    constant.SetTensorInfo(Shape(64));
    constant.Connect(layer->GetInputSlot(1));
    return layer;
#else
    return network.AddFullyConnectedLayer({}, weights, EmptyOptional(), name.c_str());
#endif
}

static INetworkPtr BuildNetwork(int layers)
{
    ActivationDescriptor relu;
    relu.m_Function = ActivationFunction::ReLu;
    auto network = INetwork::Create();
    auto* last = network->AddInputLayer(0, "in");
    for (int n = 0; n <= layers; n++)
    {
        const std::string name = (n % 2 ? "Relu:0:" : "FullyConnected:0:") + std::to_string(n) + Setting("NAME");
        auto* next = n == layers ? network->AddOutputLayer(0, "out")
                     : n % 2     ? network->AddActivationLayer(relu, name.c_str())
                                 : AddFullyConnected(*network, name);
        last->GetOutputSlot(0).SetTensorInfo(TensorInfo({batch, 64}, DataType::Float32));
        last->GetOutputSlot(0).Connect(next->GetInputSlot(0));
        last = next;
    }
    return network;
}

static long long Infer(IRuntime& runtime, NetworkId id)
{
    std::vector<float> input(64 * batch, 0.5f), output(64 * batch);
    const auto start = std::chrono::steady_clock::now();
    try
    {
        runtime.EnqueueWorkload(id, {{0, ConstTensor(Shape(batch), input)}},
                                {{0, Tensor(runtime.GetOutputTensorInfo(id, 0), output.data())}});
    }
    catch (const std::exception&)
    {
        if (!std::getenv("RETRY")) throw;
    }
    return std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
}

int main(int argc, char** argv)
{
    if (argc < 3) return 2;
    const int layers = std::atoi(argv[1]), inferences = std::atoi(argv[2]), loads = argc > 3 ? std::atoi(argv[3]) : 1;
    const int pause = std::stoi(Setting("PAUSE_US", "20000"));
    IRuntime::CreationOptions options;
    options.m_DynamicBackendsPath = Setting("BACKENDS");
    options.m_ProfilingOptions.m_EnableProfiling = options.m_ProfilingOptions.m_TimelineEnabled = std::getenv("PROFILE");
    const auto runtime = IRuntime::Create(options);
    if (options.m_ProfilingOptions.m_EnableProfiling != bool(std::getenv("PROFILE"))) return 5;

    std::vector<long long> times;
    for (int load = 0; load < loads; load++)
    {
        NetworkId id;
        auto optimized = Optimize(*BuildNetwork(layers), {Compute::CpuRef}, runtime->GetDeviceSpec());
        if (!optimized || runtime->LoadNetwork(id, std::move(optimized)) != Status::Success) return 3;
        if (std::getenv("FORK"))
        {
            int status = 0;
            if (fork() == 0)
            {
                for (int n = std::stoi(Setting("FORK")); n > 0; n--) Infer(*runtime, id);
                return 0;
            }
            if (wait(&status) < 0 || status != 0) return 4;
        }
        for (int n = 0; n < inferences; n++)
        {
            times.push_back(Infer(*runtime, id));
            if (pause) usleep(pause);
        }
        if (std::getenv("LEAK")) std::exit(0);
        runtime->UnloadNetwork(id);
    }
    std::sort(times.begin(), times.end());
    std::cout << (times.empty() ? 0 : times[times.size() / 2]) << std::endl;
}
