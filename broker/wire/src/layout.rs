//! Describes where a request's lengths are, and checks them. After a walk has passed, the decoder
//! meets the same lengths at the same places, and each is backed by bytes that really came.

/// The most array elements that one request may hold, over all its arrays.
///
/// An element of two bytes decodes to a struct of up to about a hundred, so the size of the frame
/// alone does not bound the memory.
pub const MAX_REQUEST_ELEMENTS: usize = 250_000;

/// An unknown tagged field can cost a B-tree node, which is as large as this many elements.
const ELEMENTS_PER_UNKNOWN_TAG: usize = 4;

/// What is wrong with a length in a request.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LengthError {
    /// A field runs past the end.
    #[error("a field needs {needed} bytes, but only {left} are left")]
    PastEnd {
        /// The size of the field.
        needed: usize,
        /// The bytes that are left.
        left: usize,
    },
    /// The arrays hold too much.
    #[error(
        "it claims {0} elements or more, over the limit of {MAX_REQUEST_ELEMENTS}; ask for less at a time"
    )]
    TooManyElements(usize),
    /// A length is negative, and not the -1 that means null.
    #[error("a field has the length {0}")]
    Negative(i32),
    /// A variable-length integer does not fit 32 bits.
    #[error("a length does not fit in 32 bits")]
    Overlong,
    /// A tagged field is longer than what it holds.
    #[error("tagged field {tag} has {extra} bytes after its value")]
    TagPadded {
        /// The field's tag.
        tag: u32,
        /// The bytes that are left over.
        extra: usize,
    },
}

/// One field of a message, and the versions that have it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field {
    shape: Shape,
    first_version: i16,
    last_version: i16,
    tag: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Fixed { bytes: usize },
    String,
    Bytes,
    Array(&'static Field),
    Struct(&'static [Field]),
    NullableStruct(&'static [Field]),
}

pub(crate) const BOOL: Field = I8;
pub(crate) const I8: Field = Field::new(Shape::Fixed { bytes: 1 });
pub(crate) const I16: Field = Field::new(Shape::Fixed { bytes: 2 });
pub(crate) const I32: Field = Field::new(Shape::Fixed { bytes: 4 });
pub(crate) const I64: Field = Field::new(Shape::Fixed { bytes: 8 });
pub(crate) const F64: Field = I64;
pub(crate) const UUID: Field = Field::new(Shape::Fixed { bytes: 16 });
pub(crate) const STRING: Field = Field::new(Shape::String);
pub(crate) const BYTES: Field = Field::new(Shape::Bytes);

pub(crate) const fn array(element: &'static Field) -> Field {
    Field::new(Shape::Array(element))
}

pub(crate) const fn group(fields: &'static [Field]) -> Field {
    Field::new(Shape::Struct(fields))
}

pub(crate) const fn nullable_group(fields: &'static [Field]) -> Field {
    Field::new(Shape::NullableStruct(fields))
}

impl Field {
    const fn new(shape: Shape) -> Field {
        Field { shape, first_version: 0, last_version: i16::MAX, tag: None }
    }

    pub(crate) const fn since(self, first_version: i16) -> Field {
        Field { first_version, ..self }
    }

    pub(crate) const fn until(self, last_version: i16) -> Field {
        Field { last_version, ..self }
    }

    /// Every tag that the decoder knows must be declared, whatever it holds: the decoder ignores
    /// the stated size of such a field, so a false one would lead it away from the walk.
    pub(crate) const fn tagged(self, tag: u32) -> Field {
        Field { tag: Some(tag), ..self }
    }

    fn is_in(&self, version: i16) -> bool {
        (self.first_version..=self.last_version).contains(&version)
    }
}

/// A pass over a frame that reads its lengths and skips all else.
pub(crate) struct Walk<'a> {
    rest: &'a [u8],
    version: i16,
    /// Whether lengths are variable-length integers and structs end in tagged fields.
    flexible: bool,
    elements: usize,
}

impl<'a> Walk<'a> {
    /// Walks the part of the header that all its versions share, and stops after the client id.
    pub(crate) fn header(frame: &'a [u8], version: i16) -> Result<Self, LengthError> {
        let mut walk = Walk { rest: frame, version, flexible: false, elements: 0 };
        walk.fields(&[I16, I16, I32, STRING])?;
        Ok(walk)
    }

    /// Walks the rest of the header and then the body, and returns how many bytes follow that.
    pub(crate) fn body(mut self, layout: &[Field], flexible: bool) -> Result<usize, LengthError> {
        self.flexible = flexible;
        self.fields(&[])?;
        self.fields(layout)?;
        Ok(self.rest.len())
    }

    fn fields(&mut self, fields: &[Field]) -> Result<(), LengthError> {
        for field in fields {
            if field.tag.is_none() && field.is_in(self.version) {
                self.value(field.shape)?;
            }
        }
        if self.flexible {
            for _ in 0..self.varint()? {
                self.tagged_field(fields)?;
            }
        }
        Ok(())
    }

    fn tagged_field(&mut self, fields: &[Field]) -> Result<(), LengthError> {
        let tag = self.varint()?;
        let size = self.varint()?;
        let contents = self.take(size as usize)?;
        let known = fields.iter().find(|field| field.tag == Some(tag) && field.is_in(self.version));
        let Some(field) = known else { return self.count(ELEMENTS_PER_UNKNOWN_TAG) };

        self.count(1)?;
        let after = std::mem::replace(&mut self.rest, contents);
        self.value(field.shape)?;
        match std::mem::replace(&mut self.rest, after).len() {
            0 => Ok(()),
            extra => Err(LengthError::TagPadded { tag, extra }),
        }
    }

    fn value(&mut self, shape: Shape) -> Result<(), LengthError> {
        match shape {
            Shape::Fixed { bytes } => self.take(bytes).map(drop),
            Shape::String | Shape::Bytes => {
                let len = self.len(shape)?;
                self.take(len).map(drop)
            }
            Shape::Array(element) => {
                let len = self.len(shape)?;
                self.count(len)?;
                (0..len).try_for_each(|_| self.value(element.shape))
            }
            Shape::Struct(fields) => self.fields(fields),
            // The decoder takes any marker but 1 for null.
            Shape::NullableStruct(fields) => match self.chunk()? {
                [1] => self.fields(fields),
                _ => Ok(()),
            },
        }
    }

    /// The length of a string, bytes or an array. Null counts as empty.
    fn len(&mut self, shape: Shape) -> Result<usize, LengthError> {
        if self.flexible {
            return Ok(self.varint()?.saturating_sub(1) as usize);
        }
        let len = match shape {
            Shape::String => i16::from_be_bytes(self.chunk()?).into(),
            _ => i32::from_be_bytes(self.chunk()?),
        };
        if len == -1 { Ok(0) } else { usize::try_from(len).map_err(|_| LengthError::Negative(len)) }
    }

    fn varint(&mut self) -> Result<u32, LengthError> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.chunk()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return u32::try_from(value).map_err(|_| LengthError::Overlong);
            }
        }
        Err(LengthError::Overlong)
    }

    fn count(&mut self, elements: usize) -> Result<(), LengthError> {
        self.elements = self.elements.saturating_add(elements);
        if self.elements > MAX_REQUEST_ELEMENTS {
            return Err(LengthError::TooManyElements(self.elements));
        }
        Ok(())
    }

    fn chunk<const N: usize>(&mut self) -> Result<[u8; N], LengthError> {
        let mut chunk = [0; N];
        chunk.copy_from_slice(self.take(N)?);
        Ok(chunk)
    }

    fn take(&mut self, needed: usize) -> Result<&'a [u8], LengthError> {
        let left = self.rest.len();
        self.rest.split_off(..needed).ok_or(LengthError::PastEnd { needed, left })
    }
}

#[cfg(test)]
mod tests;
