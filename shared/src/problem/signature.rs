//! Compares a launch's arguments with what its compiled kernel takes.

use serde::{Deserialize, Serialize};

use super::{ADDRESS_BYTES, Argument, Buffer, Element, Language, Launch};

/// A type in a signature, as far as it can be compared. [`Element::Byte`] stands for a type that is not known.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum SignatureType {
    /// A number or a vector, passed by value.
    Value(Element),
    Pointer(Element),
    /// A Fortran array of assumed shape, which is passed with a descriptor that only Fortran can make.
    Descriptor,
    /// One of OpenCL's images, with its number of axes.
    Image(usize),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub parameters: Vec<SignatureType>,
    /// None if it returns nothing.
    pub result: Option<SignatureType>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Mismatch {
    /// Whether the kernel is sure to misread what it gets. Otherwise it may be meant so.
    pub is_certain: bool,
    pub text: String,
}

impl SignatureType {
    /// Reads a type as C++ or OpenCL writes it, such as `float const*`.
    pub fn of_name(name: &str) -> Self {
        let element = Element::of_type(name);
        if let Some(axes) = (1..=3).find(|axes| name.ends_with(&format!("image{axes}d_t"))) {
            Self::Image(axes)
        } else if name.trim_end().ends_with(['*', ']']) || name.contains("* ") && !name.ends_with('>') {
            Self::Pointer(element)
        } else {
            Self::Value(element)
        }
    }
}

impl Signature {
    /// All that does not fit between this signature and a launch's arguments. These must hold no choices, and
    /// the buffers must be in the configuration's precision.
    pub fn mismatches(&self, launch: &Launch, buffers: &[Buffer]) -> Vec<Mismatch> {
        let kernel = &launch.kernel;
        let (taken, given) = (self.parameters.len(), launch.arguments.len());
        // A C or C++ compiler has accepted the call, so any that are left out have defaults.
        if taken != given && !converts_numbers(launch.language) {
            let text = format!("`{kernel}` takes {taken} arguments, and gets {given}");
            return vec![Mismatch { is_certain: true, text }];
        }
        let compare = |(position, (argument, &parameter)): (usize, (&Argument, &SignatureType))| {
            let Mismatch { is_certain, text } =
                compare_argument(argument, parameter, launch.language, buffers)?;
            let name = argument.buffer().map(|at| format!(" (`{}`)", buffers[at].name)).unwrap_or_default();
            Some(Mismatch { is_certain, text: format!("argument {position}{name} of `{kernel}` {text}") })
        };
        launch.arguments.iter().zip(&self.parameters).enumerate().filter_map(compare).collect()
    }

    /// What is wrong with its result, if the launch reads that as a time.
    pub fn time_mismatch(&self, launch: &Launch) -> Option<Mismatch> {
        if !launch.returns {
            return None;
        }
        let kernel = &launch.kernel;
        match (self.result, launch.language) {
            (Some(SignatureType::Value(Element::F32)), _) => None,
            (_, Language::Fortran) => {
                certain(format!("`{kernel}` must be a function of type real(4) to return its time"))
            }
            (Some(SignatureType::Value(element)), _) if !element.is_float() && element != Element::Byte => {
                doubtful(format!("`{kernel}` returns {element}, which is read as its time in milliseconds"))
            }
            _ => None,
        }
    }
}

fn certain(text: String) -> Option<Mismatch> {
    Some(Mismatch { is_certain: true, text })
}

fn doubtful(text: String) -> Option<Mismatch> {
    Some(Mismatch { is_certain: false, text })
}

/// Whether the call is compiled with the function, so that numbers are converted and not reinterpreted.
fn converts_numbers(language: Language) -> bool {
    language.is_host_code() && language != Language::Fortran
}

fn compare_argument(
    argument: &Argument,
    parameter: SignatureType,
    language: Language,
    buffers: &[Buffer],
) -> Option<Mismatch> {
    match (argument, parameter) {
        (_, SignatureType::Descriptor) => certain("has an assumed shape; declare it with its size".into()),
        // A capture's types are compiled into the name of its kernel.
        (Argument::Scalar { .. } | Argument::Choice { .. }, _) => None,
        (Argument::Texture(texture), SignatureType::Image(axes)) if texture.extents.len() == axes => None,
        (_, SignatureType::Image(axes)) => certain(format!(
            "must be an image of {axes} axes; give it `memory = \"image\"` and such a `length`"
        )),
        (Argument::Texture(_), SignatureType::Value(Element::U64 | Element::Byte))
            if language != Language::Opencl =>
        {
            None
        }
        (Argument::Texture(_), _) => certain("is a texture or an image, but the kernel takes none".into()),
        (_, SignatureType::Pointer(_)) if argument.is_null() && language != Language::Fortran => None,
        (Argument::Null, SignatureType::Pointer(_)) => None,
        (Argument::Struct { .. } | Argument::TensorMap(_), SignatureType::Value(_)) => None,
        (Argument::Struct { .. }, SignatureType::Pointer(_)) if language == Language::Fortran => None,
        (Argument::Struct { .. } | Argument::TensorMap(_), SignatureType::Pointer(_)) => {
            certain("is passed by value, but the kernel takes a pointer".into())
        }
        (
            Argument::Array { buffer, .. } | Argument::Expected { buffer } | Argument::View { buffer, .. },
            SignatureType::Pointer(taken),
        ) => compare_elements(buffers[*buffer].element, taken),
        (Argument::Local { .. }, SignatureType::Pointer(_)) => None,
        (Argument::Computed { element, .. }, SignatureType::Value(taken)) => {
            compare_numbers(*element, taken, language)
        }
        // Fortran passes numbers and arrays alike, by reference.
        (Argument::Computed { element, .. }, SignatureType::Pointer(taken))
            if language == Language::Fortran =>
        {
            compare_numbers(*element, taken, language)
        }
        (Argument::Computed { element, .. }, SignatureType::Pointer(_)) => {
            let could_be_address = !element.is_float() && element.bytes() == ADDRESS_BYTES;
            Some(Mismatch {
                is_certain: !could_be_address,
                text: "is a number, but the kernel takes a pointer".into(),
            })
        }
        // A struct that holds only a pointer is passed like one.
        (_, SignatureType::Value(taken)) => {
            let could_be_address =
                taken == Element::Byte || (!taken.is_float() && taken.bytes() == ADDRESS_BYTES);
            Some(Mismatch {
                is_certain: !could_be_address,
                text: "is an array, but the kernel takes a value".into(),
            })
        }
    }
}

fn compare_elements(given: Element, taken: Element) -> Option<Mismatch> {
    if given == taken || given == Element::Byte || taken == Element::Byte {
        return None;
    }
    let is_raw_bytes = [given, taken].iter().any(|element| matches!(element, Element::I8 | Element::U8));
    let differs_in_sign = !given.is_float() && !taken.is_float() && given.bytes() == taken.bytes();
    let holds_half_precision =
        given.is_float() != taken.is_float() && given.bytes() == 2 && taken.bytes() == 2;
    Some(Mismatch {
        is_certain: !is_raw_bytes && !differs_in_sign && !holds_half_precision,
        text: format!("is an array of {given}, but the kernel takes one of {taken}"),
    })
}

fn compare_numbers(given: Element, taken: Element, language: Language) -> Option<Mismatch> {
    let differs_in_sign = !given.is_float() && !taken.is_float() && given.bytes() == taken.bytes();
    if given == taken || differs_in_sign || taken == Element::Byte {
        return None;
    }
    let text = format!("is of type {given}, but the kernel takes {taken}");
    if !converts_numbers(language) {
        certain(text)
    } else if given.is_float() && !taken.is_float() {
        doubtful(format!("{text}, which cuts off its fraction"))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::Element::*;
    use super::*;

    /// Whether passing `argument` for a parameter of this type is certainly or only possibly wrong.
    fn certainty(
        argument: Option<Element>,
        array: Element,
        parameter: &str,
        language: Language,
    ) -> Option<bool> {
        let argument = match argument {
            Some(element) => Argument::Computed { element, components: vec![1.into()] },
            None => Argument::Array { type_name: String::new(), buffer: 0 },
        };
        let launch = Launch { arguments: vec![argument], language, ..Launch::default() };
        let signature = Signature { parameters: vec![SignatureType::of_name(parameter)], result: None };
        let buffers = [Buffer { element: array, ..Buffer::default() }];
        signature.mismatches(&launch, &buffers).first().map(|mismatch| mismatch.is_certain)
    }

    #[test]
    fn arrays_must_have_the_elements_that_the_kernel_reads() {
        for (element, parameter, expected) in [
            (F32, "float4 const*", None),
            (F32, "void*", None),
            (F32, "Particle*", None),
            (F32, "float* restrict", None),
            (F64, "float const*", Some(true)),
            (I32, "float*", Some(true)),
            (I64, "int*", Some(true)),
            (F16, "__nv_bfloat16*", Some(true)),
            (F32, "float", Some(true)),
            (I32, "unsigned int*", Some(false)),
            (U16, "__half*", Some(false)),
            (F32, "char*", Some(false)),
        ] {
            assert_eq!(
                certainty(None, element, parameter, Language::Cuda),
                expected,
                "{element} for {parameter}"
            );
        }
    }

    #[test]
    fn numbers_must_fit_unless_a_compiler_converts_them() {
        for (element, parameter, on_device, in_c) in [
            (I32, "unsigned int", None, None),
            (I32, "float", Some(true), None),
            (I32, "unsigned long", Some(true), None),
            (F32, "int", Some(true), Some(false)),
            (I32, "float*", Some(true), Some(true)),
        ] {
            let found = [Language::Opencl, Language::C]
                .map(|language| certainty(Some(element), Byte, parameter, language));
            assert_eq!(found, [on_device, in_c], "{element} for {parameter}");
        }
    }
}
