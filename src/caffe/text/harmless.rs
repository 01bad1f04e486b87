//! Fields outside our schema that cannot change what a net computes at inference.

/// Choices of back end, and diagnostics, in whatever message a fork puts them. Where an engine brings a layer of
/// its own, as Intel's does for BatchNorm, that layer's row has it as a marker.
const ANYWHERE: &[&str] = &["engine", "debug_info"];

/// By message.
const IN_MESSAGE: &[(&str, &[&str])] = &[
    (
        "NetParameter",
        &[
            "force_backward",
            "default_forward_type",
            "default_backward_type",
            "default_forward_math",
            "default_backward_math",
            "default_conv_algos_override",
            "default_cudnn_math_override",
            "global_grad_scale",
            "global_grad_scale_adaptive",
            "reduce_buckets",
            "eltwise_mem_sharing",
            "mem_param",
            "richness",
            "multinode",
        ],
    ),
    (
        "LayerParameter",
        &[
            "propagate_down",
            "strict_dim",
            "reshape_every_iter",
            "blobs_lr",
            "weight_decay",
            "accuracy_param",
            "hdf5_data_param",
            "hdf5_output_param",
            "forward_type",
            "backward_type",
            "forward_math",
            "backward_math",
            "cudnn_math_override",
            "debug",
            "display",
            "multinode",
        ],
    ),
    ("ParamSpec", &["force_regularize"]),
    ("BlobProto", &["diff", "double_diff"]),
    ("BatchNormParameter", &["update_global_stats"]),
    ("ConvolutionParameter", &["conv_algorithm", "conv_algos_override", "cudnn_convolution_algo_seeker"]),
    ("DropoutParameter", &["random_seed"]),
    ("DetectionOutputParameter", &["save_output_param", "visualize", "visualize_threshold", "save_file"]),
    ("YoloDetectionOutputParameter", &["label_map_file"]),
];

/// By message, the endings of the names that forks give to their solvers' multipliers and their losses' blocks.
/// A filler matters only when weights are missing, and is checked then.
const ENDINGS: &[(&str, &str)] = &[("ParamSpec", "_mult"), ("FillerParameter", ""), ("LayerParameter", "loss_param")];

pub fn is_harmless(message: &str, field: &str) -> bool {
    ANYWHERE.contains(&field)
        || ENDINGS.iter().any(|(name, ending)| *name == message && field.ends_with(ending))
        || IN_MESSAGE.iter().any(|(name, fields)| *name == message && fields.contains(&field))
}
