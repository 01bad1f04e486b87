//! Who computes and who reads each value of the body that is being edited.

use crate::graph::ValueId;

/// One read of a value.
#[derive(Clone, Copy)]
pub struct Read {
    pub node: usize,
    /// Which of the node's inputs it is. `None` if one of the node's subgraphs reads the value.
    pub input: Option<usize>,
}

#[derive(Default)]
pub struct Link {
    /// The number of the body that this was last noted for.
    body: u32,
    pub producer: Option<usize>,
    /// May include reads that have ended: striking each from a long list would take quadratic time.
    pub reads: Vec<Read>,
    /// The reads that have not ended.
    pub read_count: usize,
    pub is_output: bool,
}

/// One table for all bodies and passes, so that a small subgraph costs little in a large model.
#[derive(Default)]
pub struct Links {
    links: Vec<Link>,
    body: u32,
    /// For each value that is older than the pass, whether it has lost a reader.
    is_released: Vec<bool>,
}

impl Links {
    pub fn begin_pass(&mut self, value_count: usize) {
        self.is_released = vec![false; value_count];
    }

    /// Forgets the links of the body before.
    pub fn begin_body(&mut self) {
        self.body += 1;
    }

    /// Whether the pass has made or released a value, which then goes if nothing reads it.
    pub fn may_go(&self, id: ValueId) -> bool {
        self.is_released.get(id.index()).copied().unwrap_or(true)
    }

    pub fn get(&self, id: ValueId) -> &Link {
        static UNLINKED: Link = Link { body: 0, producer: None, reads: Vec::new(), read_count: 0, is_output: false };
        match self.links.get(id.index()) {
            Some(link) if link.body == self.body && id != ValueId::ABSENT => link,
            _ => &UNLINKED,
        }
    }

    pub fn get_mut(&mut self, id: ValueId) -> &mut Link {
        if self.links.len() <= id.index() {
            self.links.resize_with(id.index() + 1, Link::default);
        }
        let link = &mut self.links[id.index()];
        if link.body != self.body {
            link.reads.clear();
            *link = Link { body: self.body, reads: std::mem::take(&mut link.reads), ..Link::default() };
        }
        link
    }

    pub fn begin_read(&mut self, id: ValueId, read: Read) {
        if id != ValueId::ABSENT {
            let link = self.get_mut(id);
            link.reads.push(read);
            link.read_count += 1;
        }
    }

    pub fn end_read(&mut self, id: ValueId) {
        if id != ValueId::ABSENT {
            self.get_mut(id).read_count -= 1;
        }
        if let Some(is_released) = self.is_released.get_mut(id.index()) {
            *is_released = true;
        }
    }
}
