//! The layers of BVLC Caffe (src/caffe/layers there).

pub mod activation;
pub mod arg_max;
pub mod concat;
pub mod constant;
pub mod conv;
pub mod eltwise;
pub mod inner_product;
pub mod normalize;
pub mod pooling;
pub mod recurrent;
pub mod reduction;
pub mod reshape;
pub mod scale;
pub mod select;
pub mod slice;
mod spp;
pub mod window;

use super::table::variant::Trait::{HoldsSizes, SharesMemory, SharesMemoryAlone, Weights};
use super::table::variant::{ANY, Variant};
use crate::caffe::proto::{
    ArgMaxParameter, BiasParameter, ClipParameter, ConcatParameter, ConvolutionParameter, DropoutParameter,
    DummyDataParameter, EltwiseParameter, EluParameter, EmbedParameter, ExpParameter, FlattenParameter,
    InnerProductParameter, LogParameter, LrnParameter, MvnParameter, PReLuParameter, ParameterParameter,
    PoolingParameter, PowerParameter, ReLuParameter, RecurrentParameter, ReductionParameter, ReshapeParameter,
    ScaleParameter, SigmoidParameter, SliceParameter, SoftmaxParameter, SppParameter, SwishParameter, TanHParameter,
    ThresholdParameter, TileParameter,
};

pub const VARIANTS: &[Variant] = &[
    Variant::new("AbsVal", activation::abs_val),
    Variant::new("ArgMax", arg_max::arg_max).block::<ArgMaxParameter>("argmax_param"),
    Variant::new("BatchReindex", select::batch_reindex).bottoms(2..=2),
    Variant::new("Bias", scale::bias).block::<BiasParameter>("bias_param").bottoms(1..=2),
    Variant::new("BNLL", activation::bnll),
    Variant::new("Clip", activation::clip).block::<ClipParameter>("clip_param"),
    Variant::new("Concat", concat::concat)
        .block::<ConcatParameter>("concat_param")
        .bottoms(1..=ANY)
        .traits(&[SharesMemoryAlone]),
    Variant::new("Convolution", conv::convolution)
        .block::<ConvolutionParameter>("convolution_param")
        .bottoms(1..=ANY)
        .tops(1..=ANY)
        .traits(&[Weights]),
    Variant::new("Deconvolution", conv::deconvolution)
        .block::<ConvolutionParameter>("convolution_param")
        .bottoms(1..=ANY)
        .tops(1..=ANY)
        .traits(&[Weights]),
    Variant::new("Dropout", activation::dropout).block::<DropoutParameter>("dropout_param"),
    Variant::new("DummyData", constant::dummy_data)
        .block::<DummyDataParameter>("dummy_data_param")
        .bottoms(0..=0)
        .tops(1..=ANY)
        .note("constant and sequence fillers only"),
    Variant::new("Eltwise", eltwise::eltwise).block::<EltwiseParameter>("eltwise_param").bottoms(2..=ANY),
    Variant::new("ELU", activation::elu).block::<EluParameter>("elu_param"),
    Variant::new("Embed", select::embed).block::<EmbedParameter>("embed_param").traits(&[Weights]),
    Variant::new("Exp", activation::exp).block::<ExpParameter>("exp_param"),
    Variant::new("Filter", select::filter).bottoms(2..=ANY).tops(1..=ANY),
    Variant::new("Flatten", reshape::flatten).block::<FlattenParameter>("flatten_param").traits(&[SharesMemory]),
    Variant::new("Im2col", conv::im2col).block::<ConvolutionParameter>("convolution_param"),
    Variant::new("InnerProduct", inner_product::inner_product)
        .block::<InnerProductParameter>("inner_product_param")
        .traits(&[Weights]),
    Variant::new("Log", activation::log).block::<LogParameter>("log_param"),
    Variant::new("LRN", normalize::lrn).block::<LrnParameter>("lrn_param"),
    Variant::new("LSTM", recurrent::lstm)
        .block::<RecurrentParameter>("recurrent_param")
        .bottoms(2..=5)
        .tops(1..=3)
        .traits(&[Weights])
        .note("state passes between calls by `expose_hidden`"),
    Variant::new("LSTMUnit", recurrent::lstm_unit).bottoms(3..=3).tops(2..=2),
    Variant::new("MVN", normalize::mvn).block::<MvnParameter>("mvn_param"),
    Variant::new("Parameter", constant::parameter).block::<ParameterParameter>("parameter_param").bottoms(0..=0),
    Variant::new("Pooling", pooling::pooling).block::<PoolingParameter>("pooling_param").tops(1..=2),
    Variant::new("Power", activation::power).block::<PowerParameter>("power_param"),
    Variant::new("PReLU", activation::prelu).block::<PReLuParameter>("prelu_param"),
    Variant::new("Reduction", reduction::reduction).block::<ReductionParameter>("reduction_param"),
    Variant::new("ReLU", activation::relu).block::<ReLuParameter>("relu_param"),
    Variant::new("Reshape", reshape::reshape).block::<ReshapeParameter>("reshape_param").traits(&[SharesMemory]),
    Variant::new("RNN", recurrent::rnn)
        .block::<RecurrentParameter>("recurrent_param")
        .bottoms(2..=4)
        .tops(1..=2)
        .traits(&[Weights])
        .note("state passes between calls by `expose_hidden`"),
    Variant::new("Scale", scale::scale).block::<ScaleParameter>("scale_param").bottoms(1..=2),
    Variant::new("Sigmoid", activation::sigmoid).block::<SigmoidParameter>("sigmoid_param"),
    Variant::new("Slice", slice::slice)
        .block::<SliceParameter>("slice_param")
        .tops(1..=ANY)
        .traits(&[SharesMemoryAlone]),
    Variant::new("Softmax", normalize::softmax).block::<SoftmaxParameter>("softmax_param"),
    Variant::new("Split", slice::split).tops(1..=ANY).traits(&[SharesMemory]),
    Variant::new("SPP", spp::spp).block::<SppParameter>("spp_param").traits(&[HoldsSizes]),
    Variant::new("Swish", activation::swish).block::<SwishParameter>("swish_param"),
    Variant::new("TanH", activation::tanh).block::<TanHParameter>("tanh_param"),
    Variant::new("Threshold", activation::threshold).block::<ThresholdParameter>("threshold_param"),
    Variant::new("Tile", concat::tile).block::<TileParameter>("tile_param"),
];
