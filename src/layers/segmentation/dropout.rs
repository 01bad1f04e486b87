//! The dropouts of Bayesian SegNet (alexgkendall/caffe-segnet) and ENet (TimoSaemann/caffe-enet).

use crate::caffe::proto::{DropoutParameter, SegnetDropoutFields};
use crate::layers::python::Arguments;
use crate::layers::stock;
use crate::layers::{Layer, Tops};

pub fn segnet<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let drops = layer.param::<DropoutParameter>().dropout_ratio() != 0.0;
    if drops && layer.param::<SegnetDropoutFields>().sample_weights_test() {
        return Err(
            error!(Unsupported: "with `sample_weights_test` this Dropout stays random, so no graph can equal it")
                .remedy("remove that field to get the mean of its results"),
        );
    }
    stock::activation::dropout(layer)
}

/// ENet's Python layer, which divides by `1 − p` at test time.
pub fn spatial_dropout<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let arguments = Arguments::parse(layer, &["phase", "p"])?;
    if arguments.words("phase").is_none_or(|phase| phase != ["TEST"]) {
        return Err(error!(Unsupported: "this dropout stays random, so no graph can equal it")
            .remedy("set the phase in `param_str` to TEST"));
    }
    Ok(vec![layer.x() * (1.0 - arguments.number("p")?).recip()])
}
